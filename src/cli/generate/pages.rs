//! The docs' pages that list the faults and the actions.

use crate::{
    actions::tools::ActionTool,
    faults::{
        crd::FaultType,
        descriptor::{Family, Targets, WithoutServer},
    },
};

fn page(title: &str, introduction: &str, tables: &[String]) -> String {
    let notice = "<!-- Generated from the Rust types by `make generate`. -->";
    format!(
        "{notice}\n\n# {title}\n\n{introduction} A `?` marks an optional field.\n\n{}",
        tables.join("\n")
    )
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: String| format!("| {cells} |\n");
    let rows: String = rows.map(|row| line(row.join(" | "))).collect();
    format!("{}{}|\n{rows}", line(header.join(" | ")), "|---".repeat(N))
}

pub fn faults() -> String {
    let effects = FaultType::ALL.iter().map(|name| {
        let kind = name.kind();
        let targets = match kind.targets {
            Targets::Pods => "[Pods](faults.md#pods-as-a-target)".to_owned(),
            other => other.kind_names(),
        };
        let fields = Vec::from_iter(kind.parameters.iter().map(|it| field(it.field(), it.is_required())));
        [format!("`{name}`"), targets, fields.join(", "), kind.effect.to_owned()]
    });
    let endings = FaultType::ALL.iter().map(|name| {
        let kind = name.kind();
        let ending = match kind.if_the_server_dies {
            WithoutServer::EndsOnTime => "Ends on time",
            WithoutServer::Stops => "Stops",
            WithoutServer::IsUndoneOnReturn => "Is undone when the server returns",
        };
        let helper = if kind.needs_helper { "Yes" } else { "No" };
        let family = match kind.family {
            Family::Object => "None".to_owned(),
            family => format!("{family:?}"),
        };
        [&format!("`{name}`"), &family, helper, kind.observed_when, ending].map(str::to_owned)
    });
    let ending_header = [
        "`type`",
        "[Family](faults.md#several-faults-on-one-pod)",
        "Uses the helper",
        "`Observed` becomes true when",
        "If the server dies, the fault",
    ];
    let tables = [
        table(["`type`", "Target", "Fields", "Effect"], effects),
        table(ending_header, endings),
    ];
    page(
        "Fault types",
        "[faults.md](faults.md) has an example, the guards and the undo.",
        &tables,
    )
}

pub fn actions() -> String {
    let rows = ActionTool::all().into_iter().map(|tool| {
        let required = tool.parameters["required"].as_array().into_iter().flatten();
        let required: Vec<&str> = required.filter_map(|name| name.as_str()).collect();
        let all = tool.parameters["properties"].as_object().into_iter().flatten();
        let optional = all.filter(|(name, _)| *name != "diagnosis" && !required.contains(&name.as_str()));
        let fields = required.iter().map(|name| field(name, true));
        let fields: Vec<String> = fields.chain(optional.map(|(name, _)| field(name, false))).collect();
        let effect = tool.description.trim_end_matches('.').to_owned();
        [format!("`{}`", tool.name), fields.join(", "), effect]
    });
    let introduction = "[api.md](api.md#actions) has an example, and the limits. The first seven are the core actions.";
    page(
        "Actions",
        introduction,
        &[table(["`action_type`", "Fields", "Effect"], rows)],
    )
}

fn field(name: &str, is_required: bool) -> String {
    format!("`{name}`{}", if is_required { "" } else { "?" })
}
