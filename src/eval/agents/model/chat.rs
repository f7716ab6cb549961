//! A chat in no provider's form, and how it is shortened.

use serde_json::Value;

use crate::util::input;

/// How much of an old result stays when a chat is shortened.
const OLD_RESULT_CHARS: usize = 300;
/// The last result is never cut below this.
const LAST_RESULT_CHARS: usize = 2000;

pub struct Chat {
    pub system: String,
    pub opening: String,
    pub turns: Vec<Turn>,
    /// Whole turns that were dropped from the start.
    pub dropped: usize,
}

/// One reply of the model, and what it was told then.
#[derive(Clone)]
pub struct Turn {
    /// In the provider's form and whole, since some models need their own extra fields back.
    pub items: Vec<Value>,
    pub results: Vec<ToolResult>,
    /// After a reply without a call.
    pub reminder: Option<String>,
}

#[derive(Clone)]
pub struct ToolResult {
    pub call_id: Value,
    pub text: String,
}

impl Chat {
    pub fn first_message(&self) -> String {
        match self.dropped {
            0 => self.opening.clone(),
            count => format!("{}\n\n(Your first {count} replies are left out.)", self.opening),
        }
    }

    /// Gives up the least useful text that is left, and says whether there was any. Each result ends with an
    /// observation that the next one replaces, so old results are cut before a turn is dropped.
    pub fn shorten(&mut self) -> bool {
        let Some((last, older)) = self.turns.split_last_mut() else {
            return false;
        };
        let mut old_results = Vec::from_iter(older.iter_mut().flat_map(|turn| &mut turn.results));
        old_results.retain(|result| result.is_over(OLD_RESULT_CHARS));
        if !old_results.is_empty() {
            let half = old_results.len().div_ceil(2);
            (old_results.into_iter().take(half)).for_each(|result| result.cut(OLD_RESULT_CHARS));
            return true;
        }
        let longest = last.results.iter_mut().max_by_key(|result| result.text.len());
        let longest = longest.filter(|result| result.is_over(LAST_RESULT_CHARS));
        let old_length: usize = older.iter().map(Turn::length).sum();
        match longest {
            Some(result) if result.text.len() > old_length => {
                result.cut((result.text.chars().count() / 2).max(LAST_RESULT_CHARS));
            }
            _ if older.is_empty() => return false,
            _ => {
                let half = older.len().div_ceil(2);
                self.turns.drain(..half);
                self.dropped += half;
            }
        }
        true
    }
}

impl Turn {
    fn length(&self) -> usize {
        let items = self.items.iter().map(|item| item.to_string().len());
        items.chain(self.results.iter().map(|result| result.text.len())).sum()
    }
}

impl ToolResult {
    /// A cut text has one more character, which marks the cut.
    fn is_over(&self, limit: usize) -> bool {
        self.text.chars().count() > limit + 1
    }

    fn cut(&mut self, limit: usize) {
        self.text = input::clip(&self.text, limit);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn chat(lengths: &[usize]) -> Chat {
        let turn = |(index, length): (usize, &usize)| Turn {
            items: vec![json!(index)],
            results: vec![ToolResult {
                call_id: json!(index),
                text: "é".repeat(*length),
            }],
            reminder: None,
        };
        Chat {
            system: String::new(),
            opening: "ticket".to_owned(),
            turns: lengths.iter().enumerate().map(turn).collect(),
            dropped: 0,
        }
    }

    fn lengths(chat: &Chat) -> Vec<usize> {
        Vec::from_iter(chat.turns.iter().map(|turn| turn.results[0].text.chars().count()))
    }

    #[test]
    fn old_results_are_cut_first_and_then_old_turns_go() {
        let mut chat = chat(&[1000, 1000, 1000]);
        let mut stages = Vec::new();
        while chat.shorten() {
            stages.push(lengths(&chat));
        }
        assert_eq!(
            stages,
            [vec![301, 1000, 1000], vec![301, 301, 1000], vec![301, 1000], vec![1000]]
        );
        assert!(chat.first_message().contains("first 2 replies"));
    }

    #[test]
    fn one_huge_output_costs_no_earlier_turn() {
        let mut chat = chat(&[100, 60_000]);
        assert!(chat.shorten());
        assert_eq!(lengths(&chat), [100, 30_001]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn shortening_ends_soon_and_keeps_the_last_call_with_its_result(all in prop::collection::vec(0..9000_usize, 1..60)) {
            let mut chat = chat(&all);
            prop_assert!((0..30).any(|_| !chat.shorten()));
            prop_assert_eq!(&chat.turns[0].results[0].call_id, &json!(all.len() - 1));
            prop_assert_eq!((&chat.turns[0].items[0], chat.dropped), (&json!(all.len() - 1), all.len() - 1));
        }
    }
}
