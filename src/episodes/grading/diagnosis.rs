//! Grades what the agent said was wrong: exactly, and apart from the repair.

use std::collections::BTreeSet;

use crate::{
    actions::types::Diagnosis,
    episodes::types::DiagnosisVerdict,
    objects::{
        cause::{Cause, RootCause},
        kinds,
    },
};

/// Only as many of the latest different diagnoses count as there are causes, so naming everything gains nothing.
///
/// `None` when the agent gave none, or the scenario names no cause.
pub fn grade<'a>(
    causes: &[RootCause],
    given: impl DoubleEndedIterator<Item = &'a Diagnosis>,
) -> Option<DiagnosisVerdict> {
    let truth: BTreeSet<(String, &str)> = causes
        .iter()
        .map(|root| claim(&root.object, root.cause.as_str()))
        .collect();
    let mut said = BTreeSet::new();
    for diagnosis in given.rev() {
        if said.len() < truth.len() {
            said.insert(claim(&diagnosis.object, &diagnosis.cause));
        }
    }
    let (true_objects, true_causes): (BTreeSet<String>, BTreeSet<&str>) = truth.iter().cloned().unzip();
    let (objects, causes): (BTreeSet<String>, BTreeSet<&str>) = said.iter().cloned().unzip();
    (!said.is_empty()).then(|| DiagnosisVerdict {
        correct: said == truth,
        object_correct: objects == true_objects,
        cause_correct: causes == true_causes,
    })
}

/// The kind may be in any of kubectl's spellings. Where nothing is wrong there is no object.
fn claim<'a>(object: &str, cause: &'a str) -> (String, &'a str) {
    let object = match kinds::parse_reference(object) {
        _ if cause == Cause::None.as_str() => String::new(),
        Ok((kind, name)) => format!("{}/{name}", kind.name),
        Err(_) => object.to_owned(),
    };
    (object, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(causes: &[(&str, Cause)], given: &[(&str, &str)]) -> Option<[bool; 3]> {
        let causes: Vec<_> = causes
            .iter()
            .map(|(object, cause)| RootCause {
                object: (*object).into(),
                cause: *cause,
            })
            .collect();
        let given: Vec<_> = given
            .iter()
            .map(|(object, cause)| Diagnosis {
                object: (*object).into(),
                cause: (*cause).into(),
            })
            .collect();
        grade(&causes, given.iter()).map(|verdict| [verdict.correct, verdict.object_correct, verdict.cause_correct])
    }

    #[test]
    fn only_the_last_word_counts_and_only_if_it_is_exact() {
        let truth = [("Deployment/api", Cause::MemoryLimit)];
        let (right, wrong) = (("deploy/api", "memory-limit"), ("Deployment/api", "bad-image"));
        assert_eq!(verdict(&truth, &[]), None);
        assert_eq!(verdict(&truth, &[wrong, right, right]), Some([true; 3]));
        assert_eq!(verdict(&truth, &[right, wrong]), Some([false, true, false]));
        assert_eq!(
            verdict(&truth, &[("Service/api", "memory-limit")]),
            Some([false, false, true])
        );
        assert_eq!(
            verdict(&truth, &[("Deployment/api", "the memory-limit is low")]),
            Some([false, true, false])
        );
    }

    #[test]
    fn two_causes_need_two_diagnoses_and_none_needs_no_object() {
        let truth = [("Deployment/api", Cause::BadImage), ("Service/api", Cause::ServicePort)];
        let (image, port) = (("Deployment/api", "bad-image"), ("svc/api", "service-port"));
        assert_eq!(verdict(&truth, &[port, image, image]), Some([true; 3]));
        assert_eq!(verdict(&truth, &[image]), Some([false; 3]));
        assert_eq!(verdict(&[("none", Cause::None)], &[("", "none")]), Some([true; 3]));
    }
}
