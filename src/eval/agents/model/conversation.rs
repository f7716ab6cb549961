//! Asks the model for its next reply, within its context and its budgets.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::{
    api::Reply,
    blame::Blame,
    chat::Chat,
    endpoint::{Endpoint, Failure},
};
use crate::{
    actions::tools::ActionTool,
    eval::{agents::AgentError, reports::outcome::Tokens},
};

/// Until the endpoint has counted a request. JSON with names of Kubernetes objects is denser than prose.
const BYTES_PER_TOKEN: f64 = 3.0;
/// No tokenizer packs a request of ours so tightly, so the endpoint has left out some of it.
const IMPLAUSIBLE_BYTES_PER_TOKEN: f64 = 7.0;

/// How a run plays its model.
pub struct Model {
    pub endpoint: Endpoint,
    /// Added to each request. A null takes a field out.
    pub fields: Map<String, Value>,
    pub system_prompt: Option<String>,
    pub context_tokens: Option<u64>,
    pub episode_budget: Option<u64>,
    pub run_budget: Option<u64>,
    pub spent: AtomicU64,
}

impl Model {
    pub fn at(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            fields: Map::new(),
            system_prompt: None,
            context_tokens: None,
            episode_budget: None,
            run_budget: None,
            spent: AtomicU64::new(0),
        }
    }

    pub fn is_out_of_budget(&self) -> bool {
        self.run_budget
            .is_some_and(|budget| self.spent.load(Ordering::Relaxed) >= budget)
    }
}

/// What a conversation tells of itself as it goes.
pub trait Listener {
    fn outage(&self, words: &str, lost: Duration);
    fn warn(&self, warning: &str);
    fn used(&self, tokens: Tokens);
}

pub struct Conversation<'a, L> {
    pub chat: Chat,
    name: &'a str,
    model: &'a Model,
    listener: &'a L,
    tools: Vec<ActionTool>,
    spent: u64,
    bytes_per_token: f64,
    /// The size of the shortest request that was refused as too long.
    too_many_bytes: usize,
    has_warned: bool,
}

impl<'a, L: Listener> Conversation<'a, L> {
    pub fn new(name: &'a str, model: &'a Model, chat: Chat, listener: &'a L) -> Self {
        Self {
            chat,
            name,
            model,
            listener,
            tools: ActionTool::all(),
            spent: 0,
            bytes_per_token: BYTES_PER_TOKEN,
            too_many_bytes: usize::MAX,
            has_warned: false,
        }
    }

    /// The inner error is a call that the provider could not parse.
    pub async fn ask(&mut self) -> Result<Result<Reply, Failure>> {
        if let Some(budget) = self.model.episode_budget.filter(|budget| self.spent >= *budget) {
            bail!(AgentError(format!("it used up its budget of {budget} tokens")));
        }
        loop {
            let (request, bytes) = self.fitting_request();
            let on_outage = |words: &str, lost| self.listener.outage(words, lost);
            let failure = match self.model.endpoint.complete(&request, on_outage).await {
                Ok(reply) => {
                    self.account(reply.tokens, bytes);
                    return Ok(Ok(reply));
                }
                Err(error) => error.downcast::<Failure>()?,
            };
            match failure.blame {
                Blame::MalformedCall => return Ok(Err(failure)),
                Blame::FullContext if self.chat.shorten() => self.too_many_bytes = bytes,
                // A context that cannot hold the opening is the set-up's fault.
                Blame::FullContext if !self.chat.turns.is_empty() => bail!(AgentError(failure.to_string())),
                _ => bail!(failure),
            }
        }
    }

    fn fitting_request(&mut self) -> (Value, usize) {
        loop {
            let mut request = self.model.endpoint.api.request(self.name, &self.chat, &self.tools);
            if let Some(fields) = request.as_object_mut() {
                fields.extend(self.model.fields.clone());
                fields.retain(|_, value| !value.is_null());
            }
            let bytes = request.to_string().len();
            let tokens = (bytes as f64 / self.bytes_per_token) as u64;
            let fits = bytes < self.too_many_bytes && self.model.context_tokens.is_none_or(|limit| tokens <= limit);
            if fits || !self.chat.shorten() {
                if !fits && self.chat.turns.is_empty() {
                    self.listener.warn(&format!(
                        "the first request has about {tokens} tokens, over --context-tokens"
                    ));
                }
                return (request, bytes);
            }
        }
    }

    fn account(&mut self, tokens: Tokens, bytes: usize) {
        self.listener.used(tokens);
        // An endpoint that counts nothing must not make a budget endless.
        let total = match tokens.total() {
            0 => (bytes as f64 / BYTES_PER_TOKEN) as u64,
            counted => counted,
        };
        self.spent = self.spent.saturating_add(total);
        self.model
            .spent
            .fetch_add(total.min(u32::MAX.into()), Ordering::Relaxed);
        match bytes as f64 / tokens.input as f64 {
            ratio if ratio < IMPLAUSIBLE_BYTES_PER_TOKEN => self.bytes_per_token = ratio,
            // Encrypted reasoning is much longer than its tokens.
            _ if tokens.input == 0 || self.has_warned || self.model.endpoint.api != super::Api::Chat => {}
            _ => {
                self.has_warned = true;
                self.listener.warn(&format!(
                    "the endpoint counted only {} tokens for {bytes} bytes, so it may have cut the prompt: give it a \
                     larger context, as with OLLAMA_CONTEXT_LENGTH",
                    tokens.input
                ));
            }
        }
    }
}
