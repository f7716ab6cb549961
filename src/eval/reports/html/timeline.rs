//! One episode of a report: its health over time, with its steps on the same axis and listed below.

use super::{escape, mark, seconds};
use crate::{
    eval::{
        EpisodeOutcome,
        trajectory::{Record, Step},
    },
    observation::types::Vitals,
    util::input::clip,
};

/// The trajectory has the rest.
const SHOWN_CHARS: usize = 4000;
const MAX_POINTS: usize = 400;
const WIDTH: f64 = 960.0;
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 140.0;

pub fn episode(index: usize, played: &EpisodeOutcome, records: &[Record]) -> String {
    let EpisodeOutcome {
        scenario, seed, result, ..
    } = played;
    let outcome = result.outcome.as_str();
    let checks: String = (result.checks.iter())
        .map(|check| {
            let class = if check.passed { "passed" } else { "failed" };
            format!(
                "<li class={class}><b>{}</b> {}",
                escape(&check.name),
                escape(&check.detail)
            )
        })
        .collect();
    let place: Vec<&str> = [&played.id, &played.context]
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect();
    format!(
        "<details class=episode{open}><summary>{mark}<b>{scenario}</b><span>seed {seed}</span>\
         <span class={outcome}>{outcome}</span><span>score {score:.2}</span><span>steps {steps}</span>\
         <span>{repair}</span></summary><div id=episode-{index}><p>{note} <small>{place}</small></p>{plot}\
         <ol class=timeline>{events}</ol><ul class=checks>{checks}</ul></div></details>",
        open = if index == 0 { " open" } else { "" },
        mark = mark(played),
        scenario = escape(scenario),
        score = result.score,
        steps = result.steps,
        repair = seconds(result.time_to_repair),
        note = escape(&played.note()),
        place = escape(&place.join(" in ")),
        plot = plot(records, result.time_to_repair),
        events = events(records),
    )
}

fn steps(records: &[Record]) -> impl Iterator<Item = &Step> {
    records.iter().filter_map(|record| {
        if let Record::Step(step) = record {
            Some(&**step)
        } else {
            None
        }
    })
}

fn plot(records: &[Record], repaired_at: Option<f64>) -> String {
    let sample = |record: &Record| {
        if let Record::Health { t, vitals } = record {
            Some((*t, *vitals))
        } else {
            None
        }
    };
    let samples: Vec<(f64, Vitals)> = records.iter().filter_map(sample).collect();
    let Some(last) = samples.last() else {
        return String::new();
    };
    let end = steps(records).map(|step| step.t).fold(last.0, f64::max).max(1.0);
    let x = |t: f64| LEFT + (RIGHT - LEFT) * (t / end).clamp(0.0, 1.0);
    let y = |share: f64| BOTTOM - (BOTTOM - TOP) * share.clamp(0.0, 1.0);
    let points = |value: fn(&Vitals) -> Option<f64>| -> String {
        let thinned = samples.iter().step_by(samples.len().div_ceil(MAX_POINTS)).chain([last]);
        thinned
            .filter_map(|(t, vitals)| Some(format!("{:.1},{:.1} ", x(*t), y(value(vitals)?))))
            .collect()
    };

    let mut svg = String::new();
    if let Some(from) = repaired_at.map(x) {
        svg += &format!(
            "<rect class=held x={from:.1} y={TOP} width={:.1} height={} />",
            RIGHT - from,
            BOTTOM - TOP
        );
    }
    for share in [0.0, 0.5, 1.0] {
        svg += &format!("<path class=grid d='M{LEFT} {}H{RIGHT}' />", y(share));
        svg += &format!(
            "<text class=end x={} y={}>{}%</text>",
            LEFT - 8.0,
            y(share) + 4.0,
            share * 100.0
        );
    }
    for t in (0..=4).map(|quarter| end * f64::from(quarter) / 4.0) {
        svg += &format!("<text x={:.1} y={}>{t:.0} s</text>", x(t), BOTTOM + 18.0);
    }
    svg += &format!(
        "<polyline class=requests points='{}' />",
        points(|vitals| vitals.requests_ok)
    );
    svg += &format!(
        "<polyline class=health points='{}' />",
        points(|vitals| Some(vitals.health))
    );
    for step in steps(records) {
        let (at, class) = (
            x(step.t),
            if step.info["error"].is_null() {
                "step"
            } else {
                "step refused"
            },
        );
        svg += &format!(
            "<g class='{class}'><title>{}</title><path d='M{at:.1} 20V{BOTTOM}' /><circle cx={at:.1} cy=12 r=10 />\
             <text x={at:.1} y=16>{}</text></g>",
            escape(&step.summary),
            step.step
        );
    }
    format!(
        "<svg viewBox='0 0 {WIDTH} 164' role=img aria-label='Health over time'>{svg}</svg><p class=legend>\
         <span class=health>workload health</span><span class=requests>requests that succeed</span>\
         <span class=held>the repair holds</span></p>"
    )
}

fn events(records: &[Record]) -> String {
    let mut events: Vec<(f64, String)> = steps(records).map(|step| (step.t, self::step(step))).collect();
    // Lines that follow one another are shown as one block.
    for run in records.split(|record| matches!(record, Record::Step(_))) {
        let said = run.iter().filter_map(|record| {
            if let Record::Say { t, text } = record {
                Some((*t, text.as_str()))
            } else {
                None
            }
        });
        let (times, lines): (Vec<f64>, Vec<&str>) = said.unzip();
        events.extend(times.first().map(|t| (*t, block("said", &lines.join("\n")))));
    }
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    events
        .into_iter()
        .map(|(t, html)| format!("<li><time>{t:.1} s</time><div>{html}</div>"))
        .collect()
}

fn step(
    Step {
        step,
        summary,
        action,
        reward,
        info,
        ..
    }: &Step,
) -> String {
    let reward = reward.map(|reward| format!("reward {reward:+.3}")).unwrap_or_default();
    let mut html = format!("<b>{step}. {}</b> <small>{reward}</small>", escape(summary));
    html += &block("refused", info["error"].as_str().unwrap_or_default());
    if !action.is_null() {
        let (action, output) = (
            block("", &action.to_string()),
            block("", info["output"].as_str().unwrap_or_default()),
        );
        html += &format!("<details><summary>action and output</summary>{action}{output}</details>");
    }
    html
}

fn block(class: &str, text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("<pre class='{class}'>{}</pre>", escape(&clip(text, SHOWN_CHARS)))
    }
}
