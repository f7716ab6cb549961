//! A step's reply as text for language models.

use crate::{episodes::types::Stepped, observation::text::render};

/// What a step came to, and then the observation unless the episode is over.
pub fn render_step(
    Stepped {
        observation,
        reward,
        info,
        ..
    }: &Stepped,
) -> String {
    let mut parts = Vec::from_iter(info.error.as_ref().map(|error| format!("Refused: {error}")));
    parts.extend(info.output.clone().filter(|output| !output.is_empty()));
    parts.extend(info.exit_code.map(|code| format!("Exit code: {code}")));
    parts.extend(
        info.pending
            .as_ref()
            .map(|why| format!("The verdict is still to come: {why}. Call submit again.")),
    );
    parts.push(format!("Reward: {reward:.3}"));
    parts.push(match &info.result {
        Some(result) => {
            format!(
                "The episode is over: {}, with score {} ({}).",
                result.outcome.as_str(),
                result.score,
                result.reason
            )
        }
        None => render(observation),
    });
    parts.join("\n\n")
}
