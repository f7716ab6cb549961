//! Confines a PromQL query to one namespace.

use promql_parser::{
    label::{MatchOp, Matcher},
    parser::{self, Expr, VectorSelector},
};

use super::error::Refusal;

pub const MAX_CHARS: usize = 2000;
const LABEL: &str = "namespace";

/// Adds a matcher for the namespace to each selector. Its own matchers stay, and can only narrow it further.
pub fn confine(query: &str, namespace: &str) -> Result<String, Refusal> {
    if query.chars().count() > MAX_CHARS {
        return Err(Refusal(format!("a query has at most {MAX_CHARS} characters")));
    }
    let matcher = Matcher::new(MatchOp::Equal, LABEL, namespace);
    let mut parsed = parse(query)?;
    for selector in selectors(&mut parsed)? {
        selector.matchers.matchers.push(matcher.clone());
    }
    // Prometheus gets text, so it is the text that must be confined, whatever a quoted name has done to it.
    let text = parsed.to_string();
    let is_confined = |selector: &&mut VectorSelector| selector.matchers.matchers.contains(&matcher);
    if !selectors(&mut parse(&text)?)?.iter().all(is_confined) {
        return Err(Refusal::new("the query cannot be confined to the namespace"));
    }
    Ok(text)
}

fn parse(query: &str) -> Result<Expr, Refusal> {
    parser::parse(query).map_err(|why| Refusal(format!("not valid PromQL: {why}")))
}

/// The parser's own visitor passes over an aggregation's parameter, as in `topk(scalar(x), y)`.
fn selectors(expr: &mut Expr) -> Result<Vec<&mut VectorSelector>, Refusal> {
    let children: Vec<&mut Box<Expr>> = match expr {
        Expr::VectorSelector(selector) => return plain(selector),
        Expr::MatrixSelector(matrix) => return plain(&mut matrix.vs),
        Expr::NumberLiteral(_) | Expr::StringLiteral(_) => Vec::new(),
        Expr::Aggregate(it) => it.param.iter_mut().chain([&mut it.expr]).collect(),
        Expr::Unary(it) => vec![&mut it.expr],
        Expr::Paren(it) => vec![&mut it.expr],
        Expr::Subquery(it) => vec![&mut it.expr],
        Expr::Binary(it) => vec![&mut it.lhs, &mut it.rhs],
        Expr::Call(call) if call.func.name != "info" => call.args.args.iter_mut().collect(),
        Expr::Call(_) | Expr::Extension(_) => return Err(Refusal::new("info() reads series that no selector names")),
    };
    let mut found = Vec::new();
    for child in children {
        found.extend(selectors(child)?);
    }
    Ok(found)
}

fn plain(selector: &mut VectorSelector) -> Result<Vec<&mut VectorSelector>, Refusal> {
    if !selector.matchers.or_matchers.is_empty() {
        return Err(Refusal::new("not valid PromQL: `or` cannot stand between matchers"));
    }
    Ok(vec![selector])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_selector_gets_the_namespace() {
        for (query, expected) in [
            ("up", r#"up{namespace="a"}"#),
            (r#"up{namespace="b"}"#, r#"up{namespace="a",namespace="b"}"#),
            (r#"{__name__=~".+"} # }"#, r#"{__name__=~".+",namespace="a"}"#),
            (
                "topk(scalar(x), y)",
                r#"topk(scalar(x{namespace="a"}), y{namespace="a"})"#,
            ),
            (
                "max_over_time(rate(x[1m])[5m:1m])",
                r#"max_over_time(rate(x{namespace="a"}[1m])[5m:1m])"#,
            ),
            (
                "-(x) or y offset 1m",
                r#"-(x{namespace="a"}) or y{namespace="a"} offset 1m"#,
            ),
            (r#"x{a='"} or y{b="'}"#, r#"x{a="\"} or y{b=\"",namespace="a"}"#),
            ("1 + 1", "1 + 1"),
        ] {
            assert_eq!(confine(query, "a").unwrap(), expected);
        }
    }

    #[test]
    fn what_could_reach_further_is_refused_or_stays_a_name() {
        for query in [
            r#"x{a="1" or b="2"}"#,
            "info(x)",
            "x{",
            "",
            &"(".repeat(MAX_CHARS),
            &"x+".repeat(MAX_CHARS),
        ] {
            assert!(confine(query, "a").is_err(), "{query}");
        }
        for query in [
            r#"sum by ("a) (secret) or sum by (b") (x)"#,
            r#"x + on ("a) secret + on (b") y"#,
            r#"{"secret or x"}"#,
        ] {
            if let Ok(text) = confine(query, "a") {
                let count = |query: &str| selectors(&mut parse(query).unwrap()).unwrap().len();
                assert_eq!(count(&text), count(query), "{text}");
            }
        }
    }
}
