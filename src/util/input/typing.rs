//! Slips that a parser's own error does not name, since they are invisible or belong to another language.

use serde::de::IgnoredAny;

use super::Invalid;

const NO_BREAK_SPACE: char = '\u{A0}';
/// A parser reads on for a line or two before it notices.
const NEARBY_LINES: u64 = 3;

/// The lines that have a no-break space where YAML needs a plain one: in the indentation, or after a `:`, `-` or `,`.
pub struct NoBreakSpaces(Vec<u64>);

impl NoBreakSpaces {
    pub fn of(text: &str) -> Self {
        let is_misplaced = |line: &str| {
            line.match_indices(NO_BREAK_SPACE).any(|(at, _)| {
                line[..at]
                    .trim_end_matches(' ')
                    .chars()
                    .next_back()
                    .is_none_or(|before| ":-,[{".contains(before))
            })
        };
        Self(
            (1..)
                .zip(text.lines())
                .filter(|(_, line)| is_misplaced(line))
                .map(|(number, _)| number)
                .collect(),
        )
    }

    /// Puts the line before the complaint, and a no-break space near it after.
    pub fn explain(&self, line: u64, complaint: &str) -> String {
        let nearest = self.0.iter().min_by_key(|found| found.abs_diff(line));
        match nearest.filter(|found| found.abs_diff(line) <= NEARBY_LINES) {
            Some(found) => {
                format!("line {found}: write a plain space for the no-break space (U+00A0); line {line}: {complaint}")
            }
            None => format!("line {line}: {complaint}"),
        }
    }
}

/// Refuses text that was copied from a page or a chat with its Markdown fence.
pub fn refuse_fence(text: &str) -> Result<(), Invalid> {
    if text.trim_start().starts_with("```") {
        return Err(Invalid::new("", "remove the Markdown fence (```) from around the text"));
    }
    Ok(())
}

/// Refuses text that is JSON up to a `//` or `/*`. As YAML, the comment would become part of a key.
pub fn refuse_json_comment(text: &str) -> Result<(), Invalid> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let Some(error) = values.find_map(Result::err) else {
        return Ok(());
    };
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    match line.get(error.column().saturating_sub(1)..) {
        Some(rest) if rest.starts_with("//") || rest.starts_with("/*") => Err(Invalid::new(
            "",
            format!("line {}: remove the comment: JSON has none", error.line()),
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::util::input::{self, located};

    fn refusals(file: &str) -> [Option<String>; 3] {
        let bytes = file.as_bytes();
        [
            input::documents(bytes).err(),
            input::typed_documents::<Value>(bytes).err(),
            located::documents(bytes).err(),
        ]
        .map(|refusal| refusal.map(|invalid| invalid.message))
    }

    #[test]
    fn a_no_break_space_is_named_only_where_it_does_harm() {
        for refusal in refusals("a: 1\nb:\n  c:\u{A0}2\n  d: 3\n") {
            let message = refusal.unwrap();
            assert!(
                message.starts_with("line 3: write a plain space for the no-break space"),
                "{message}"
            );
        }
        assert_eq!(refusals("a: \"note:\u{A0}10\u{A0}s\"\n"), [None, None, None]);
        assert!(
            refusals("a: 10\u{A0}s\na: 2\n")
                .iter()
                .all(|refusal| !refusal.as_ref().unwrap().contains("no-break"))
        );
    }

    #[test]
    fn a_comment_in_json_is_named() {
        for (file, line) in [
            ("// note\n{\"a\": 1}", 1),
            ("{\n  // note\n  \"a\": 1\n}", 2),
            ("{\"a\": \"é\", /* b */\n\"b\": 2}", 1),
        ] {
            let expected = Some(format!("line {line}: remove the comment: JSON has none"));
            assert!(
                refusals(file).iter().all(|refusal| *refusal == expected),
                "{:?}",
                refusals(file)
            );
        }
        assert_eq!(refusals("{\"url\": \"http://a/*\"}"), [None, None, None]);
    }

    #[test]
    fn a_markdown_fence_is_named() {
        assert!(
            refusals("```yaml\na: 1\n```\n")
                .iter()
                .all(|refusal| refusal.as_ref().unwrap().contains("Markdown fence"))
        );
        assert_eq!(refusals("a: |\n  ```\n"), [None, None, None]);
    }
}
