//! The flags by which `eval` and `scenarios` choose a part of the library.

use clap::Args;

use crate::scenarios::{rules::library, types::ScenarioSummary};

#[derive(Args)]
pub struct Filter {
    /// Only the scenarios of this list: classic, incidents or composed
    #[arg(long, value_name = "NAME", value_parser = suite)]
    pub suite: Option<Suite>,
    /// Only scenarios that have one of these tags; repeatable
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
}

#[derive(Clone)]
pub struct Suite {
    pub name: String,
    pub scenarios: Vec<String>,
}

fn suite(name: &str) -> Result<Suite, String> {
    let scenarios = library::suite(name).map_err(|invalid| invalid.message)?;
    Ok(Suite {
        name: name.to_owned(),
        scenarios,
    })
}

impl Filter {
    pub fn allows(&self, scenario: &ScenarioSummary) -> bool {
        self.suite.iter().all(|suite| suite.scenarios.contains(&scenario.name))
            && (self.tags.is_empty() || self.tags.iter().any(|tag| scenario.tags.contains(tag)))
    }

    /// A composed scenario repeats two others, so it counts only where it is asked for.
    pub fn counts(&self, scenario: &ScenarioSummary) -> bool {
        scenario.compose.is_empty() || self.suite.is_some() || self.tags.iter().any(|tag| tag == "composed")
    }
}
