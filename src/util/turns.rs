//! Limits how much one namespace may have under way, so that it cannot crowd out the others.

use std::collections::BTreeMap;

use parking_lot::Mutex;

pub struct Turns {
    most: usize,
    taken: Mutex<BTreeMap<String, usize>>,
}

/// It is given back when it is dropped.
pub struct Turn<'a>(&'a Turns, &'a str);

impl Turns {
    pub const fn new(most: usize) -> Self {
        Self {
            most,
            taken: Mutex::new(BTreeMap::new()),
        }
    }

    pub fn take<'a>(&'a self, namespace: &'a str) -> Option<Turn<'a>> {
        let mut taken = self.taken.lock();
        let count = taken.entry(namespace.to_owned()).or_default();
        (*count < self.most).then(|| {
            *count += 1;
            Turn(self, namespace)
        })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.taken.lock().retain(|namespace, count| {
            *count -= usize::from(namespace == self.1);
            *count > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_has_its_own_turns_whatever_the_others_do() {
        let turns = Turns::new(2);
        let mut taken = vec![turns.take("full").unwrap(), turns.take("full").unwrap()];
        assert!(turns.take("full").is_none() && turns.take("other").is_some());
        taken.pop();
        assert!(turns.take("full").is_some());
    }
}
