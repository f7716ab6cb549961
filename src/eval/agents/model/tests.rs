use parking_lot::Mutex;
use serde_json::json;

use super::{
    stand_ins::{Does, Does::*, KEY},
    *,
};

const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];
const ROOMY: usize = 100_000;

/// Takes each action, and answers with 4,000 bytes.
#[derive(Default)]
struct Played {
    actions: Mutex<Vec<String>>,
    warnings: Mutex<Vec<String>>,
    tokens: Mutex<Tokens>,
    outages: Mutex<usize>,
}

impl Listener for Played {
    fn outage(&self, _: &str, _: Duration) {
        *self.outages.lock() += 1;
    }

    fn warn(&self, warning: &str) {
        self.warnings.lock().push(warning.to_owned());
    }

    fn used(&self, tokens: Tokens) {
        let mut total = self.tokens.lock();
        *total = total.plus(tokens);
    }
}

impl Episode for Played {
    fn say(&self, _: &str) {}

    async fn perform(&self, action: Value) -> Result<Called> {
        let name = action["action_type"].as_str().unwrap();
        self.actions.lock().push(name.to_owned());
        Ok(match name {
            "submit" => Called::Ended,
            _ => Called::Took("x".repeat(4000)),
        })
    }
}

struct Case {
    api: Api,
    name: &'static str,
    context: usize,
    change: fn(&mut Model),
}

fn on(api: Api) -> Case {
    Case {
        api,
        name: "plain",
        context: ROOMY,
        change: |_| {},
    }
}

fn call(name: &'static str) -> Does {
    Calls(vec![(name, "{}")])
}

impl Case {
    /// Gives who failed, what the episode saw, and the requests that the provider accepted.
    async fn play(self, script: Vec<Does>) -> (String, Played, Vec<Value>) {
        let stand_in = stand_ins::start(self.api, self.context, script).await;
        let mut model = Model::at(Endpoint::new(self.api, &stand_in.url, Some(KEY.to_owned())).unwrap());
        (self.change)(&mut model);
        let chat = Chat {
            system: "rules".to_owned(),
            opening: "ticket".to_owned(),
            turns: Vec::new(),
            dropped: 0,
        };
        let played = Played::default();
        let ending = match talk(Conversation::new(self.name, &model, chat, &played), &played).await {
            Ok(()) => "done".to_owned(),
            Err(error) if error.is::<AgentError>() => format!("the model: {error}"),
            Err(error) => format!("the harness: {error}"),
        };
        let accepted = stand_in.accepted.lock().clone();
        (ending, played, accepted)
    }
}

#[tokio::test]
async fn each_provider_accepts_a_chat_with_every_kind_of_reply() {
    for api in APIS {
        let script = vec![
            Says("hm"),
            OnlyThinks,
            Calls(vec![("list", "{}"), ("functions.logs", "{")]),
            Fails(529, json!({"error": {"message": "Overloaded"}})),
            call("submit"),
        ];
        let (ending, played, requests) = on(api).play(script).await;
        assert_eq!((ending.as_str(), *played.outages.lock()), ("done", 1), "{api:?}");
        assert_eq!(*played.actions.lock(), ["list", "submit"]);
        assert!(
            requests[4]
                .to_string()
                .contains("cost no step: the arguments are not JSON")
        );
        let sent = [0, 1, 2, 4].map(|index| requests[index].to_string().len() as u64 / 4);
        let (input, output) = (sent.iter().sum(), 28);
        assert_eq!(*played.tokens.lock(), Tokens { input, output });
        assert_eq!(*played.warnings.lock(), [""; 0]);
    }
}

#[tokio::test]
async fn a_reasoning_model_plays_by_responses_or_with_a_field_of_the_users() {
    let reasoner = |api, change| Case {
        name: "reasoner",
        change,
        ..on(api)
    };
    let ending = async |case: Case| case.play(vec![call("submit")]).await.0;
    assert!(ending(reasoner(Api::Chat, |_| {})).await.starts_with("the harness"));
    assert_eq!(ending(reasoner(Api::Responses, |_| {})).await, "done");
    let without_reasoning = |model: &mut Model| drop(model.fields.insert("reasoning_effort".into(), "none".into()));
    assert_eq!(ending(reasoner(Api::Chat, without_reasoning)).await, "done");
}

#[tokio::test]
async fn a_long_chat_is_shortened_when_it_is_refused_or_ahead_of_that() {
    let script = || [vec![call("list"); 30], vec![call("submit")]].concat();
    for api in APIS {
        let (ending, played, _) = Case {
            context: 6000,
            ..on(api)
        }
        .play(script())
        .await;
        assert_eq!((ending.as_str(), played.actions.lock().len()), ("done", 31), "{api:?}");
        let change = |model: &mut Model| model.context_tokens = Some(6000);
        let (ending, _, requests) = Case { change, ..on(api) }.play(script()).await;
        let longest = requests
            .iter()
            .map(|request| request.to_string().len() / 4)
            .max()
            .unwrap();
        assert!(
            ending == "done" && (5000..=6010).contains(&longest),
            "{ending} {longest}"
        );
    }
}

#[tokio::test]
async fn only_the_models_own_doing_counts_against_it() {
    let error = |status, message: &str| Fails(status, json!({"error": {"message": message}}));
    let failed_choice = json!({"choices": [{"finish_reason": "error", "message": {"content": ""}}]});
    for (then, expected) in [
        (error(400, "Your credit balance is too low"), "the harness"),
        (error(429, "slow down"), "the harness"),
        (error(200, "upstream failed"), "the harness"),
        (Fails(200, failed_choice), "the harness"),
        (error(400, "maximum context length is 8 tokens"), "the model"),
        (
            error(500, "error parsing tool call"),
            "the model: it made no usable call",
        ),
        (Calls(vec![("list", "{")]), "the model: it made no usable call"),
    ] {
        let (ending, ..) = on(Api::Chat).play(vec![call("list"), then]).await;
        assert!(ending.starts_with(expected), "{ending}");
    }
    let (ending, ..) = Case {
        context: 10,
        ..on(Api::Chat)
    }
    .play(vec![call("list")])
    .await;
    assert!(ending.starts_with("the harness"), "{ending}");
}

#[tokio::test]
async fn a_budget_stops_a_model_even_if_its_endpoint_counts_nothing() {
    let change = |model: &mut Model| model.episode_budget = Some(10_000);
    let uncounted = json!({"choices": [{"message": {"tool_calls": [{"id": "a", "function": {"name": "list"}}]}}]});
    for does in [call("list"), Fails(200, uncounted)] {
        let (ending, _, requests) = Case {
            change,
            ..on(Api::Chat)
        }
        .play(vec![does])
        .await;
        assert_eq!(ending, "the model: it used up its budget of 10000 tokens");
        assert!((3..=4).contains(&requests.len()), "{}", requests.len());
    }
}

#[tokio::test]
async fn a_prompt_that_the_endpoint_has_cut_is_warned_of_once() {
    let cut = json!({"choices": [{"message": {"content": "?"}}], "usage": {"prompt_tokens": 500}});
    let (_, played, _) = on(Api::Chat).play(vec![Fails(200, cut)]).await;
    let warnings = played.warnings.lock();
    assert!(warnings.len() == 1 && warnings[0].contains("OLLAMA_CONTEXT_LENGTH"));
}
