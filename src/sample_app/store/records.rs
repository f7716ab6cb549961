//! One pod's records, kept in an append-only journal on its volume.

use std::{
    collections::HashMap,
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Entry {
    Put(String, String),
    Moved(String),
    Members(u32),
}

pub struct Records {
    by_key: HashMap<String, String>,
    /// How many pods share the records, as the last hook said. Until one has, each pod keeps what it is given.
    members: Option<u32>,
    journal: File,
    path: PathBuf,
}

impl Records {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut journal = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        journal.read_to_end(&mut bytes)?;
        let mut records = Self {
            by_key: HashMap::new(),
            members: None,
            journal,
            path: path.to_owned(),
        };
        for entry in bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
        {
            records.replay(entry);
        }
        Ok(records)
    }

    pub fn all(&self) -> &HashMap<String, String> {
        &self.by_key
    }

    pub fn members(&self) -> Option<u32> {
        self.members
    }

    pub fn insert(&mut self, key: String, value: String) -> io::Result<()> {
        self.append(Entry::Put(key, value))
    }

    pub fn forget(&mut self, key: String) -> io::Result<()> {
        self.append(Entry::Moved(key))
    }

    pub fn set_members(&mut self, members: u32) -> io::Result<()> {
        if self.members == Some(members) {
            Ok(())
        } else {
            self.append(Entry::Members(members))
        }
    }

    /// Leaves the volume as a new store has it. Fails if it holds something that the store did not write.
    pub fn clear(&mut self) -> io::Result<()> {
        for entry in self.path.parent().unwrap_or(&self.path).read_dir()? {
            let other = entry?.path();
            let is_an_empty_lost_and_found =
                other.ends_with("lost+found") && other.read_dir().is_ok_and(|mut inside| inside.next().is_none());
            if other != self.path && !is_an_empty_lost_and_found {
                return Err(io::Error::other(format!("{} is not the store's", other.display())));
            }
        }
        std::fs::remove_file(&self.path)?;
        *self = Self::open(&self.path)?;
        Ok(())
    }

    /// The newline comes first, so that a line torn by a kill does not swallow the next.
    fn append(&mut self, entry: Entry) -> io::Result<()> {
        self.journal
            .write_all(format!("\n{}", serde_json::to_string(&entry)?).as_bytes())?;
        self.replay(entry);
        Ok(())
    }

    fn replay(&mut self, entry: Entry) {
        match entry {
            Entry::Put(key, value) => drop(self.by_key.insert(key, value)),
            Entry::Moved(key) => drop(self.by_key.remove(&key)),
            Entry::Members(members) => self.members = Some(members),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_leaves_nothing_and_refuses_a_volume_with_a_strange_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut records = Records::open(&path).unwrap();
        records.insert("a".into(), "1".into()).unwrap();
        records.set_members(2).unwrap();
        std::fs::create_dir(folder.path().join("lost+found")).unwrap();
        records.clear().unwrap();
        assert_eq!((records.all().len(), records.members()), (0, None));
        assert_eq!(std::fs::read(&path).unwrap(), b"");

        for note in ["lost+found/note", "note"] {
            std::fs::write(folder.path().join(note), "").unwrap();
            assert!(records.clear().is_err(), "{note}");
            std::fs::remove_file(folder.path().join(note)).unwrap();
        }
    }

    #[test]
    fn everything_survives_a_restart_and_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut records = Records::open(&path).unwrap();
        records.insert("a".into(), "two\nlines".into()).unwrap();
        records.insert("moved".into(), "1".into()).unwrap();
        records.forget("moved".into()).unwrap();
        records.set_members(3).unwrap();
        records.journal.write_all(b"\n{\"put\":[\"torn").unwrap();
        Records::open(&path).unwrap().insert("b".into(), "2".into()).unwrap();
        let reopened = Records::open(&path).unwrap();
        assert_eq!(
            *reopened.all(),
            [("a".into(), "two\nlines".into()), ("b".into(), "2".into())].into()
        );
        assert_eq!(reopened.members(), Some(3));
    }
}
