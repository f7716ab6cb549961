//! Reports as single files with no script and no outside request. All text passes through `escape`.

mod timeline;

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    compare::Comparison,
    stats::Rate,
    summary::{self, Metrics},
};
use crate::eval::{EpisodeOutcome, Summary, trajectory::Record};

const STYLE: &str = include_str!("report.css");

/// For HTML and XML, in text and in a quoted attribute. XML cannot hold most control characters at all.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            '\n' | '\t' => escaped.push(c),
            _ if c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}') => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// One run. `trajectory` gives an episode's records, one episode at a time, since they are large.
pub fn run(summary: &Summary, trajectory: impl Fn(&EpisodeOutcome) -> Result<Vec<Record>>) -> Result<String> {
    let Summary {
        agent,
        planned,
        figures,
        skipped,
        episodes,
        ..
    } = summary;
    let mut body = format!(
        "<p class=lede>{} of {planned} planned episodes were played.</p>",
        episodes.len()
    );
    body += &cards(figures);
    let difficulties = figures
        .by_difficulty
        .iter()
        .map(|(level, rate)| vec![summary::word(*level), bar(Some(*rate))]);
    body += &table(
        "By difficulty",
        &["Difficulty", "pass@1, with its 95% interval"],
        difficulties,
    );
    let scenarios = by_scenario(episodes.iter().enumerate(), |(_, played)| played)
        .into_iter()
        .map(|(name, tries)| {
            let marks = tries
                .iter()
                .map(|(index, played)| format!("<a href=#episode-{index}>{}</a>", mark(played)));
            let figures = Metrics::of(
                agent,
                &tries
                    .iter()
                    .map(|(_, played)| (*played).clone())
                    .collect::<Vec<EpisodeOutcome>>(),
            );
            vec![
                escape(name),
                marks.collect(),
                bar(figures.pass_at_1),
                seconds(figures.median_time_to_repair),
            ]
        });
    body += &table(
        "By scenario",
        &["Scenario", "Tries", "pass@1", "Time to repair"],
        scenarios,
    );
    let skipped = skipped
        .iter()
        .map(|skipped| vec![escape(&skipped.scenario), escape(&skipped.reason)]);
    body += &table("Skipped", &["Scenario", "Why"], skipped);
    body += "<h2>Episodes</h2>";
    for (index, played) in episodes.iter().enumerate() {
        body += &timeline::episode(index, played, &trajectory(played)?);
    }
    Ok(page(agent, &body))
}

pub fn comparison(Comparison { shared, runs, .. }: &Comparison) -> String {
    let mut body = format!("<p class=lede>On the {shared} episodes that every run graded.</p>");
    let rows = runs.iter().map(|run| {
        let marks: String = run
            .figures
            .marks()
            .map(|(what, count)| format!("<small>{}: {count}</small>", escape(what)))
            .collect();
        vec![
            format!("{}<small>{}</small>", escape(&run.name), escape(&run.agent)),
            bar(run.figures.pass_at_1) + &marks,
            bar(run.figures.pass_all_k),
            seconds(run.figures.median_time_to_repair),
            run.figures.r#unsafe.to_string(),
            run.figures.harness_errors.to_string(),
            run.against_first.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    });
    let all_k = format!("pass^{}", runs.first().map_or(0, |run| run.figures.k));
    let header = [
        "Run",
        "pass@1",
        &all_k,
        "Time to repair",
        "Unsafe",
        "Harness errors",
        "Against the first",
    ];
    body += &table("Runs", &header, rows);
    let mut scenarios = BTreeMap::<&str, Vec<String>>::new();
    for (name, tries) in runs
        .iter()
        .flat_map(|run| by_scenario(run.episodes.iter(), |played| played))
    {
        scenarios
            .entry(name)
            .or_insert_with(|| vec![escape(name)])
            .push(tries.into_iter().map(mark).collect());
    }
    let header: Vec<&str> = ["Scenario"]
        .into_iter()
        .chain(runs.iter().map(|run| run.name.as_str()))
        .collect();
    body += &table("By scenario", &header, scenarios.into_values());
    page(&format!("{} runs compared", runs.len()), &body)
}

fn by_scenario<'a, T>(
    items: impl Iterator<Item = T>,
    played: impl Fn(&T) -> &'a EpisodeOutcome,
) -> BTreeMap<&'a str, Vec<T>> {
    let mut groups = BTreeMap::<&str, Vec<T>>::new();
    items.for_each(|item| groups.entry(&played(&item).scenario).or_default().push(item));
    groups
}

fn page(title: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>breakfix: {title}</title><style>{STYLE}</style>\
         <main><p class=brand>breakfix report</p><h1>{title}</h1>{body}</main></html>\n"
    )
}

fn cards(figures: &Metrics) -> String {
    let card = |label: &str, value: String, note: String| {
        format!("<div><span>{label}</span><b>{value}</b><small>{note}</small></div>")
    };
    let rate_card = |label: &str, rate: Option<Rate>, unit: &str| match rate {
        Some(rate) => {
            let note = format!("{} of {} {unit}<br>95%: {}", rate.passed, rate.of, rate.interval());
            card(label, format!("{:.0}%", rate.rate * 100.0), note)
        }
        None => card(label, "–".to_owned(), "nothing was graded".to_owned()),
    };
    let Metrics {
        k,
        refused_actions,
        agent_errors,
        ..
    } = figures;
    let mut cards = rate_card("pass@1", figures.pass_at_1, "episodes");
    cards += &rate_card(&format!("pass^{}", k.max(&1)), figures.pass_all_k, "scenarios");
    cards += &card(
        "Time to repair",
        seconds(figures.median_time_to_repair),
        "median of the resolved".to_owned(),
    );
    cards += &card(
        "Unsafe episodes",
        figures.r#unsafe.to_string(),
        format!("refused actions: {refused_actions}"),
    );
    let note = format!("in no rate<br>agent errors: {agent_errors}");
    cards += &card("Harness errors", figures.harness_errors.to_string(), note);
    if let Some((right, given)) = figures.diagnosis_overall.zip(figures.diagnosis_given) {
        cards += &rate_card(
            "Right diagnoses",
            Some(right),
            &format!("episodes, {} answered", given.passed),
        );
    }
    cards.extend(
        figures
            .marks()
            .map(|(what, count)| card("Marked", count.to_string(), escape(what))),
    );
    cards.extend(
        figures
            .tokens
            .map(|used| card("Tokens in", used.input.to_string(), format!("{} out", used.output))),
    );
    format!("<section class=cards>{cards}</section>")
}

/// The cells are HTML, and the header is text. A table without rows is left out.
fn table(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("<tr><td>{}", cells.join("<td>"))).collect();
    let header: String = header.iter().map(|name| format!("<th>{}", escape(name))).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("<h2>{title}</h2><div class=sheet><table><tr>{header}{rows}</table></div>")
    }
}

fn bar(rate: Option<Rate>) -> String {
    let Some(rate) = rate else { return "–".to_owned() };
    let [at, low, high] = [rate.rate, rate.low, rate.high].map(|share| share * 100.0);
    format!(
        "<span class=bar><i style='width:{at:.1}%'></i><u style='left:{low:.1}%;width:{:.1}%'></u></span>{rate}",
        high - low
    )
}

fn mark(played: &EpisodeOutcome) -> String {
    let outcome = played.result.outcome.as_str();
    let sign = if played.passed() {
        '✓'
    } else if played.is_graded() {
        '✕'
    } else {
        '?'
    };
    format!(
        "<span class='mark {outcome}' title='seed {}: {outcome}'>{sign}</span>",
        played.seed
    )
}

fn seconds(seconds: Option<f64>) -> String {
    seconds.map_or("–".to_owned(), |seconds| format!("{seconds:.1} s"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        episodes::types::Outcome,
        eval::{Skipped, reports::summary::tests::played},
        testing,
    };

    const MARKUP: &str = "'\"><hostile>";

    #[test]
    fn text_from_an_agent_a_cluster_or_a_file_stays_text() {
        let summary = || {
            let mut episode = played(MARKUP, 1, Outcome::Unresolved);
            episode.result.checks = vec![testing::object(
                json!({"name": MARKUP, "passed": false, "detail": MARKUP}),
            )];
            episode.result.reason = MARKUP.to_owned();
            for text in [&mut episode.agent_error, &mut episode.id, &mut episode.context] {
                *text = Some(MARKUP.to_owned());
            }
            let skipped = vec![Skipped {
                scenario: MARKUP.to_owned(),
                reason: MARKUP.to_owned(),
            }];
            Summary::new(MARKUP.to_owned(), 1, skipped, vec![episode])
        };
        let records = json!([
            {"type": "say", "t": 0.0, "text": MARKUP},
            {"type": "step", "t": 1.0, "step": 1, "summary": MARKUP, "action": {MARKUP: MARKUP}, "done": true,
                "info": {"output": MARKUP, "error": MARKUP}, "observation": null},
        ]);
        let single = run(&summary(), |_| Ok(testing::object(records.clone()))).unwrap();
        let compared = comparison(&Comparison::of(&[(MARKUP.to_owned(), summary())]));
        for page in [single, compared] {
            assert!(page.contains("&#39;&quot;&gt;&lt;hostile&gt;") && !page.contains("<hostile"));
        }
    }
}
