//! The scenarios and apps that are built into the binary.

use include_dir::{Dir, File, include_dir};
use serde_json::Value;

use crate::{
    crd::scenario::Scenario,
    input::{self, Invalid},
};

static FILES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

fn read(file: &File<'_>) -> Result<Value, Invalid> {
    input::documents(file.contents())?.pop().ok_or_else(|| Invalid::new("", "the file is empty"))
}

pub fn scenarios() -> Result<Vec<Scenario>, Invalid> {
    let decode = |file| read(file).and_then(|value| super::file::decode(&value));
    FILES.files().map(|file| decode(file).map_err(|invalid| invalid.within(&file.path().to_string_lossy()))).collect()
}

pub fn app(name: &str) -> Result<Value, Invalid> {
    let files = || FILES.get_dir("apps").into_iter().flat_map(Dir::files);
    let stem = |file: &File<'_>| file.path().file_stem().unwrap_or_default().to_string_lossy().into_owned();
    files().find(|file| stem(file) == name).map(read).unwrap_or_else(|| {
        Err(Invalid::new("builtin", input::unknown("app", name, &files().map(stem).collect::<Vec<String>>())))
    })
}
