//! One episode of a report: its health over time, with its steps on the same axis and listed below.

use super::{
    Mark,
    culprit::{self, Deed},
    seconds, to_tenths,
};
use crate::{
    actions::types::{Action, Effect},
    eval::{
        EpisodeOutcome,
        trajectory::{Record, Step},
    },
    observation::types::Vitals,
    util::input::clip,
};

/// The trajectory has the rest.
const SHOWN_CHARS: usize = 4000;
const MAX_REQUESTS: usize = 500;
const MAX_POINTS: usize = 400;
pub const WIDTH: f64 = 960.0;
pub const LEFT: f64 = 44.0;
pub const RIGHT: f64 = WIDTH - 16.0;
pub const TOP: f64 = 30.0;
pub const BOTTOM: f64 = 140.0;

pub struct Episode<'a> {
    pub index: usize,
    pub played: &'a EpisodeOutcome,
    pub mark: Mark,
    pub time_to_repair: String,
    pub place: String,
    pub plot: Option<Plot>,
    pub events: Vec<Event>,
    pub culprit: Option<Culprit>,
}

pub struct Culprit {
    /// Its place in `events`.
    pub event: usize,
    pub name: String,
    pub grounds: &'static str,
}

impl<'a> Episode<'a> {
    pub fn new(index: usize, played: &'a EpisodeOutcome, records: &[Record]) -> Self {
        let place: Vec<&str> = played.id.iter().chain(&played.context).map(String::as_str).collect();
        let events = events(records);
        Self {
            culprit: find_culprit(played, &events),
            index,
            played,
            mark: Mark::new(played),
            time_to_repair: seconds(played.result.time_to_repair),
            place: place.join(" in "),
            plot: plot(records, played.result.time_to_repair),
            events,
        }
    }
}

fn find_culprit(played: &EpisodeOutcome, events: &[Event]) -> Option<Culprit> {
    let deeds = events
        .iter()
        .enumerate()
        .filter_map(|(index, event)| Some((index, event.deed()?)));
    let (places, deeds): (Vec<usize>, Vec<Deed<'_>>) = deeds.unzip();
    let (found, grounds) = culprit::of(&played.result, &deeds)?;
    let name = match &events[places[found]].kind {
        EventKind::Step(step) => format!("step {}, {}", step.number, step.summary),
        _ => deeds[found].summary.to_owned(),
    };
    Some(Culprit {
        event: places[found],
        name,
        grounds,
    })
}

/// In the picture's coordinates.
pub struct Plot {
    /// Where the repair holds.
    pub held: Option<Band>,
    pub percents: [Tick; 3],
    pub seconds: [Tick; 5],
    /// The points of the two lines.
    pub requests: String,
    pub health: String,
    pub steps: Vec<Pin>,
}

pub struct Band {
    pub x: f64,
    pub width: f64,
}

pub struct Tick {
    pub at: f64,
    pub value: f64,
}

pub struct Pin {
    pub x: f64,
    pub number: u32,
    pub summary: String,
    pub is_refused: bool,
}

pub struct Event {
    pub t: f64,
    pub kind: EventKind,
}

impl Event {
    fn deed(&self) -> Option<Deed<'_>> {
        match &self.kind {
            EventKind::Said(_) => None,
            EventKind::Kubernetes(line, _, wrote) => Some(Deed {
                summary: line,
                writes: *wrote,
                reward: None,
            }),
            EventKind::Step(step) => {
                let verb = step.summary.split(' ').next().unwrap_or_default();
                let is_write = |(name, effect): &(&str, Effect)| *name == verb && *effect != Effect::Read;
                Some(Deed {
                    summary: &step.summary,
                    writes: step.error.is_empty() && verb != "submit" && Action::EFFECTS.iter().any(is_write),
                    reward: step.reward,
                })
            }
        }
    }
}

pub enum EventKind {
    Said(String),
    Step(ShownStep),
    /// A request to Kubernetes in a line, what it sent, and whether it wrote.
    Kubernetes(String, String, bool),
}

pub struct ShownStep {
    pub number: u32,
    pub summary: String,
    pub reward: Option<f64>,
    pub error: String,
    pub action: Option<String>,
    pub output: String,
}

fn steps(records: &[Record]) -> impl Iterator<Item = &Step> {
    records.iter().filter_map(|record| match record {
        Record::Step(step) => Some(&**step),
        _ => None,
    })
}

fn plot(records: &[Record], repaired_at: Option<f64>) -> Option<Plot> {
    let sample = |record: &Record| match record {
        Record::Health { t, vitals } => Some((*t, *vitals)),
        _ => None,
    };
    let samples: Vec<(f64, Vitals)> = records.iter().filter_map(sample).collect();
    let last = samples.last()?;
    let end = steps(records).map(|step| step.t).fold(last.0, f64::max).max(1.0);
    let x = |t: f64| to_tenths(LEFT + (RIGHT - LEFT) * (t / end).clamp(0.0, 1.0));
    let y = |share: f64| to_tenths(BOTTOM - (BOTTOM - TOP) * share.clamp(0.0, 1.0));
    let points = |value: fn(&Vitals) -> Option<f64>| -> String {
        let thinned = samples.iter().step_by(samples.len().div_ceil(MAX_POINTS)).chain([last]);
        thinned
            .filter_map(|(t, vitals)| Some(format!("{},{} ", x(*t), y(value(vitals)?))))
            .collect()
    };
    let pins = steps(records).map(|step| Pin {
        x: x(step.sent.unwrap_or(step.t)),
        number: step.step,
        summary: step.summary.clone(),
        is_refused: !step.info["error"].is_null(),
    });
    Some(Plot {
        held: repaired_at.map(|t| Band {
            x: x(t),
            width: to_tenths(RIGHT - x(t)),
        }),
        percents: [0.0, 0.5, 1.0].map(|share| Tick {
            at: y(share),
            value: share * 100.0,
        }),
        seconds: [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| Tick {
            at: x(end * share),
            value: end * share,
        }),
        requests: points(|vitals| vitals.requests_ok),
        health: points(|vitals| Some(vitals.health)),
        steps: pins.collect(),
    })
}

fn events(records: &[Record]) -> Vec<Event> {
    let mut events: Vec<Event> = steps(records).map(step_event).collect();
    let between_steps = records.split(|record| matches!(record, Record::Step(_)));
    events.extend(between_steps.filter_map(said_event));
    events.extend(records.iter().filter_map(kubernetes_event).take(MAX_REQUESTS));
    events.sort_by(|a, b| a.t.total_cmp(&b.t));
    events
}

fn step_event(step: &Step) -> Event {
    let info = |field: &str| clip(step.info[field].as_str().unwrap_or_default(), SHOWN_CHARS);
    let shown = ShownStep {
        number: step.step,
        summary: step.summary.clone(),
        reward: step.reward,
        error: info("error"),
        action: (!step.action.is_null()).then(|| clip(&step.action.to_string(), SHOWN_CHARS)),
        output: info("output"),
    };
    Event {
        t: step.sent.unwrap_or(step.t),
        kind: EventKind::Step(shown),
    }
}

fn kubernetes_event(record: &Record) -> Option<Event> {
    let Record::Kubernetes(request) = record else {
        return None;
    };
    let refusal = request
        .code
        .filter(|code| *code >= 400)
        .map(|code| format!(" (refused with {code})"));
    let line = format!("{} {}{}", request.verb, request.object, refusal.unwrap_or_default());
    let sent = request.body.clone().unwrap_or_else(|| request.command.join(" "));
    Some(Event {
        t: request.t,
        kind: EventKind::Kubernetes(line, clip(&sent, SHOWN_CHARS), request.wrote),
    })
}

/// Lines that follow one another are shown as one block.
fn said_event(records: &[Record]) -> Option<Event> {
    let said = records.iter().filter_map(|record| match record {
        Record::Say { t, text } => Some((*t, text.as_str())),
        _ => None,
    });
    let (times, lines): (Vec<f64>, Vec<&str>) = said.unzip();
    Some(Event {
        t: *times.first()?,
        kind: EventKind::Said(clip(&lines.join("\n"), SHOWN_CHARS)),
    })
}
