//! Settings from the environment. A wrong one stops the app with a line that names it.

use std::{fmt::Display, str::FromStr};

use anyhow::{Result, anyhow};

use crate::util::units;

pub fn required<T: FromStr<Err: Display>>(name: &str) -> Result<T> {
    let text = std::env::var(name).map_err(|_| anyhow!("{name} is not set"))?;
    text.parse().map_err(|error| anyhow!("{name} is invalid: {error}"))
}

pub fn optional<T: FromStr<Err: Display>>(name: &str, default: T) -> Result<T> {
    if std::env::var_os(name).is_some() {
        required(name)
    } else {
        Ok(default)
    }
}

/// A number of bytes, written as Kubernetes writes it.
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes =
            units::quantity(text).ok_or_else(|| anyhow!("{text:?} is not a size: write it as in 512Ki or 40Mi"))?;
        Ok(Self(bytes as usize))
    }
}
