//! Reads the files that a scenario's `from` names.

use std::path::Path;

use walkdir::WalkDir;

const MAX_FILES: usize = 200;
const MAX_ENTRIES: usize = 10_000;
const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];

/// The file itself, or a folder's YAML and JSON files at any depth, in the order of their names.
pub fn read(path: &Path) -> Result<Vec<(String, Vec<u8>)>, String> {
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        entry.depth() == 0 || !name.starts_with('.') && !name.starts_with("kustomization.")
    };
    let mut files = Vec::new();
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for (count, entry) in entries.filter_entry(is_shown).enumerate() {
        let entry = entry.map_err(|error| error.to_string())?;
        let ending = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && (entry.depth() == 0 || ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it)))
        {
            let bytes = crate::cli::read_file(entry.path()).map_err(|error| error.0)?;
            files.push((entry.path().display().to_string(), bytes));
        }
        if files.len() > MAX_FILES || count > MAX_ENTRIES {
            return Err(format!(
                "{} holds over {MAX_FILES} manifests, or {MAX_ENTRIES} files",
                path.display()
            ));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_gives_its_manifests_at_any_depth_and_a_missing_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        for name in [
            "b.YML",
            "a/deep/c.json",
            "README.md",
            "kustomization.yaml",
            ".git/x.yaml",
            "._b.yaml",
        ] {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, name).unwrap();
        }
        let contents = |path: &Path| Vec::from_iter(read(path).unwrap().into_iter().map(|(_, bytes)| bytes));
        assert_eq!(contents(folder.path()), [&b"a/deep/c.json"[..], b"b.YML"]);
        assert_eq!(contents(&folder.path().join("README.md")), [b"README.md"]);
        assert!(read(&folder.path().join("nothing")).unwrap_err().contains("nothing"));
    }
}
