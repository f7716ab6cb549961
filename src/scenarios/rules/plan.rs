//! Resolves a Scenario with a seed, checking every part of it.

use std::time::Duration;

use serde_json::Value;

use super::{
    Step,
    app::{self, App},
    checks, library, names,
    noise::{self, Noise},
    objective,
    operations::Operation,
    pods,
    repairs::Repairs,
    resolved::{PREPARED_LIFETIME, Rules, Scope},
    scope, start_broken,
    variables::{Variables, choose, narrow_names},
};
use crate::{
    actions::types::Manifest,
    checks::types::{ServiceRequest, Traffic},
    faults::crd::{FaultSpec, TargetKind},
    objects::{
        cause::{Cause, RootCause},
        kinds, labels, undo,
    },
    observation::symptom::Symptom,
    scenarios::{
        crd::{MAX_HOLD, ScenarioSpec},
        types::{MAX_STEPS, MAX_TIME_LIMIT},
    },
    util::{
        input::{self, Invalid, each},
        units::HumanDuration,
    },
};

const LONGEST_FAULT: Duration = Duration::from_secs(2 * 3600);
/// On the toolbox, for an agent that has only kubectl.
const TICKET: &str = "ticket";

/// Covers the preparation before the time limit starts, and the grading after it.
const FAULT_MARGIN: Duration = Duration::from_secs(super::resolved::MAX_PREPARATION.as_secs() + 60);

/// Where the episode will run.
#[derive(Default)]
pub struct PlanContext<'a> {
    pub namespace: &'a str,
    /// breakfix's own image, which is also the sample app's.
    pub image: &'a str,
    /// The workers that a fault may break.
    pub workers: &'a [String],
    pub apps_image: &'a str,
    /// breakfix's own namespace.
    pub system_namespace: &'a str,
    /// No agent knows it. The episode's passwords follow from it.
    pub secret: &'a str,
}

/// What an episode's reset has chosen.
#[derive(Default)]
pub struct PlanOptions {
    pub scenario: String,
    pub seed: i64,
    /// The scenario's by default.
    pub max_steps: Option<i32>,
    /// The scenario's by default.
    pub time_limit: Option<HumanDuration>,
    /// The seed draws the app's names even if the scenario has `stableNames`.
    pub draw_names: bool,
    /// The episode may wait for its reset, so its faults must last longer.
    pub is_prepared: bool,
    pub without_noise: bool,
    /// The app serves several episodes, so its secret draws its names and its pods' places, and not the seed.
    pub is_reused: bool,
    /// What this cluster adds to the app's `startTime`.
    pub extra_start_time: Option<HumanDuration>,
}

pub struct Plan {
    /// For an existing namespace, the workloads are those that the scenario names, and their sizes are yet to be read.
    pub rules: Rules,
    pub objects: Vec<Manifest>,
    pub steps: Vec<Step>,
    /// The Deployment that has no pods until the first step.
    pub unstarted: Option<String>,
    /// For an episode that has the cluster to itself: `${node}`, and each node that a step names.
    pub nodes: Vec<String>,
    pub pull_secrets: Vec<String>,
    pub quota: super::quota::Quota,
}

impl Plan {
    pub fn has_toolbox(&self) -> bool {
        self.objects.iter().any(is_the_toolbox)
    }
}

/// Gives the place of the choice, among so many, for a purpose.
pub type Pick<'a> = &'a dyn Fn(&str, usize) -> usize;

pub fn plan(scenario: &ScenarioSpec, episode: &PlanOptions, ctx: &PlanContext<'_>) -> Result<Plan, Invalid> {
    let names = match episode.is_reused {
        true => Some(app::names(&app::template(&scenario.app)?)?),
        false => None,
    };
    let is_the_apps = |purpose: &str| {
        (names.as_ref()).is_some_and(|names| names.contains_key(purpose) || ["node", "isolate"].contains(&purpose))
    };
    let by_seed = |purpose: &str, count: usize| {
        let (seed, drawer) = match is_the_apps(purpose) {
            true => (0, ctx.secret),
            false => (episode.seed, &*episode.scenario),
        };
        choose(seed, &format!("{drawer}/{purpose}"), &Vec::from_iter(0..count))
            .copied()
            .unwrap_or_default()
    };
    arrange_start(resolve(scenario, episode, ctx, &by_seed)?, scenario)
}

/// A scenario that can be planned.
#[derive(Debug, Default)]
pub struct Valid {
    /// A name that matches none of the scenario's objects. Only a cluster could prove it wrong, so it stops no episode.
    pub wrong_name: Option<Invalid>,
}

/// Plans the scenario with each choice of each variable, up to the twentieth.
pub fn validate(scenario: &ScenarioSpec) -> Result<Valid, Invalid> {
    let within = |span: HumanDuration, most: HumanDuration| (HumanDuration::seconds(1)..=most).contains(&span);
    match scenario {
        ScenarioSpec { hold, .. } if !within(*hold, MAX_HOLD) => {
            return Err(Invalid::new("hold", format!("must be from 1s to {MAX_HOLD}")));
        }
        ScenarioSpec { time_limit, .. } if !within(*time_limit, MAX_TIME_LIMIT) => {
            return Err(Invalid::new(
                "timeLimit",
                format!("must be from 1s to {MAX_TIME_LIMIT}"),
            ));
        }
        ScenarioSpec { max_steps, .. } if !(1..=MAX_STEPS).contains(max_steps) => {
            return Err(Invalid::new("maxSteps", format!("must be from 1 to {MAX_STEPS}")));
        }
        _ => {}
    }
    let ctx = PlanContext {
        namespace: "validation",
        image: "image",
        workers: &["worker".to_owned()],
        apps_image: "apps",
        ..PlanContext::default()
    };
    let own_names = app::names(&scenario.app).map_err(|invalid| invalid.within("app"))?;
    let rounds = scenario
        .variables
        .values()
        .chain(own_names.values())
        .map(Vec::len)
        .max()
        .unwrap_or(1)
        .clamp(1, 20);
    let episode = PlanOptions {
        draw_names: true,
        // Its entries would shift the places in a complaint.
        without_noise: true,
        ..PlanOptions::default()
    };
    let mut valid = Valid::default();
    for round in 0..rounds {
        let plan = resolve(scenario, &episode, &ctx, &|_, count| round % count.max(1))?;
        valid.wrong_name = valid
            .wrong_name
            .or_else(|| names::check(&plan, scenario.start_broken).err());
        arrange_start(plan, scenario)?;
    }
    Ok(valid)
}

fn arrange_start(mut plan: Plan, scenario: &ScenarioSpec) -> Result<Plan, Invalid> {
    if scenario.start_broken {
        let unstarted = start_broken::arrange(&mut plan.objects, &mut plan.steps, &plan.rules.traffic);
        plan.unstarted = Some(unstarted.map_err(|invalid| invalid.within("startBroken"))?);
    }
    Ok(plan)
}

/// The app's names may be used in the scenario's own choices.
fn variables(
    scenario: &ScenarioSpec,
    app: &Value,
    ctx: &PlanContext<'_>,
    pick: Pick<'_>,
) -> Result<Variables, Invalid> {
    let mut given = Variables::given(ctx, &app::passwords(app).map_err(|invalid| invalid.within("app"))?);
    let node = ctx.workers.get(pick("node", ctx.workers.len()));
    given
        .0
        .extend(node.map(|node| ("node".to_owned(), node.as_str().into())));
    let chosen = |name: &str, choices: &[Value]| {
        choices
            .get(pick(name, choices.len()))
            .cloned()
            .ok_or_else(|| Invalid::new("", "give at least one choice"))
    };
    for (name, choices) in app::names(app).map_err(|invalid| invalid.within("app"))? {
        let value = chosen(&name, &choices).map_err(|invalid| invalid.within(&format!("app.names.{name}")))?;
        given.0.insert(name, value);
    }
    for (name, value) in app::constants(app).map_err(|invalid| invalid.within("app"))? {
        let filled = given
            .fill(&value)
            .map_err(|invalid| invalid.within(&format!("app.constants.{name}")))?;
        given.0.insert(name, filled);
    }
    let mut all = Variables(given.0.clone());
    for (name, choices) in &scenario.variables {
        let value = chosen(name, choices).and_then(|value| given.fill(&value));
        all.0.insert(
            name.clone(),
            value.map_err(|invalid| invalid.within(&format!("variables.{name}")))?,
        );
    }
    Ok(all)
}

fn resolve(
    scenario: &ScenarioSpec,
    episode: &PlanOptions,
    ctx: &PlanContext<'_>,
    pick: Pick<'_>,
) -> Result<Plan, Invalid> {
    let in_app = |invalid: Invalid| invalid.within("app");
    let template = narrow_names(
        app::template(&scenario.app).map_err(in_app)?,
        episode.draw_names || episode.is_reused,
    );
    let variables = variables(scenario, &template, ctx, pick)?;
    let app = App::read(&template, &variables).map_err(in_app)?;
    let mut objects = app.objects(ctx.namespace).map_err(in_app)?;
    let isolated = isolated(scenario, &objects, &variables, pick).map_err(|invalid| invalid.within("isolate"))?;
    let sizes = app::sizes(&objects);
    if app.toolbox {
        objects.push(app::deployable(&variables.fill(&library::toolbox()?)?, ctx.namespace)?);
    }
    let noise = noise::choose(&app.noise, &variables, ctx.namespace, pick).map_err(|it| it.within("app.noise"))?;
    let is_quiet = episode.without_noise || scenario.start_broken;
    let noise = if is_quiet { Noise::default() } else { noise };
    objects.extend(noise.objects);
    objects.sort_by_key(app::rank);
    let isolated_on = variables.0.get("node").and_then(Value::as_str).zip(isolated.as_deref());
    objects
        .iter_mut()
        .for_each(|manifest| pods::prepare(manifest, isolated_on));

    let time_limit = episode.time_limit.unwrap_or(scenario.time_limit);
    let (mut steps, trigger) = steps(scenario, &app, &variables, ctx, lifetime(&app, episode, time_limit))?;
    steps.splice(..0, noise.steps);
    let repairs = Repairs {
        variables: &variables,
        objects: &objects,
        steps: &steps,
    };
    let traffic = with_load(&app.traffic, &steps);
    let workloads = match &app.namespace {
        Some(_) => app.workloads.iter().flatten().map(|name| (name.clone(), 1)).collect(),
        None => Some(sizes)
            .filter(|sizes| !sizes.is_empty())
            .ok_or_else(|| Invalid::new("app", "it has no Deployment or StatefulSet that wants replicas"))?,
    };
    let text = |field: &str, template: &str| variables.fill_text(template).map_err(|invalid| invalid.within(field));
    let mut rules = Rules {
        objective: text("objective", &objective::task(scenario, &app))?,
        max_steps: episode.max_steps.unwrap_or(scenario.max_steps),
        time_limit,
        hold: scenario.hold,
        exclusive: scenario.is_exclusive(),
        in_existing_namespace: app.namespace.is_some(),
        scope: app.namespace.is_some().then(|| first_scope(&app, &steps)),
        control: scenario.is_a_control(),
        workloads,
        traffic,
        symptom: symptom(scenario, &variables).map_err(|invalid| invalid.within("symptom"))?,
        faults: faults(&steps).count() as i32,
        recurring: scenario
            .recurring
            .as_deref()
            .map(|name| text("recurring", name))
            .transpose()?,
        causes: each("causes", &scenario.causes, |template| cause(&variables.fill(template)?))?,
        repair: repairs.actions(&scenario.repair)?,
        evidence: repairs.evidence(scenario)?,
        alternatives: each("alternatives", &scenario.alternatives, |other| {
            repairs.alternative(other)
        })?,
        cures: scenario.cures.clone(),
        traps: each("traps", &scenario.traps, |written| repairs.trap(written))?,
        checks: checks::read(&scenario.checks, &app, &variables)?,
        waive: scenario.waive.clone(),
        under_load: faults(&steps).any(|fault| fault.load.is_some()),
        load: app.load.clone(),
        trigger,
        recurring_must_run: scenario.recurring_must_run,
        start_time: start_time(&app, episode),
        variables: variables.texts(),
    };
    rules.objective = objective::with_rules(&rules);
    if let Some(toolbox) = objects.iter_mut().find(|it| app.toolbox && is_the_toolbox(it)) {
        toolbox.object["spec"]["template"]["metadata"]["annotations"][TICKET] = rules.objective.as_str().into();
    }
    let named = steps
        .iter()
        .filter_map(Step::node)
        .chain(variables.0.get("node").and_then(Value::as_str));
    let nodes = named.filter(|_| rules.exclusive).map(str::to_owned).collect();
    Ok(Plan {
        rules,
        objects,
        steps,
        unstarted: None,
        pull_secrets: app.pull_secrets.clone(),
        quota: app.quota.clone().unwrap_or_default(),
        nodes,
    })
}

/// How long each Fault lasts.
fn lifetime(app: &App, episode: &PlanOptions, time_limit: HumanDuration) -> HumanDuration {
    let waits = if episode.is_prepared {
        PREPARED_LIFETIME
    } else {
        Duration::ZERO
    };
    // The app starts once before the faults, and the grader may start it again.
    let start_time = start_time(app, episode).map_or(Duration::ZERO, |time| time.0);
    HumanDuration((2 * start_time + waits + time_limit.0 + FAULT_MARGIN).min(LONGEST_FAULT))
}

fn start_time(app: &App, episode: &PlanOptions) -> Option<HumanDuration> {
    [app.start_time, episode.extra_start_time]
        .into_iter()
        .flatten()
        .reduce(|a, b| HumanDuration(a.0 + b.0))
}

fn faults(steps: &[Step]) -> impl Iterator<Item = &FaultSpec> {
    steps.iter().filter_map(|step| match step {
        Step::Fault(fault) => Some(&**fault),
        _ => None,
    })
}

/// An overload's requests stand for users'. Turning them away is no repair.
fn with_load(traffic: &Traffic, steps: &[Step]) -> Traffic {
    let mut traffic = traffic.clone();
    traffic.require.extend(faults(steps).filter_map(|fault| {
        let (service, load) = (fault.target.name.clone(), fault.load.as_ref()?);
        Some(ServiceRequest {
            service,
            port: load.port,
            path: load.path.clone(),
            ..ServiceRequest::default()
        })
    }));
    traffic
}

/// Whatever the scenario breaks, the agent must be able to mend. The namespace's own objects are added later.
fn first_scope(app: &App, steps: &[Step]) -> Scope {
    let broken = steps
        .iter()
        .filter_map(Step::target)
        .filter(|(kind, _)| undo::KINDS.contains(kind));
    let objects = broken.map(|(kind, name)| scope::reference(kind, name)).collect();
    Scope {
        objects,
        allow: app.allow.clone(),
        ..Scope::default()
    }
}

/// The Deployment that has a worker to itself.
fn isolated(
    scenario: &ScenarioSpec,
    objects: &[Manifest],
    variables: &Variables,
    pick: Pick<'_>,
) -> Result<Option<String>, Invalid> {
    let stateless = objects.iter().filter(|manifest| manifest.kind == kinds::DEPLOYMENT);
    let stateless: Vec<String> = stateless.map(|manifest| manifest.name.clone()).collect();
    match scenario
        .isolate
        .as_deref()
        .map(|template| variables.fill_text(template))
        .transpose()?
    {
        Some(wrong) if !stateless.contains(&wrong) => {
            Err(Invalid::new("", input::unknown("Deployment", &wrong, &stateless)))
        }
        named => Ok(named.or_else(|| stateless.get(pick("isolate", stateless.len())).cloned())),
    }
}

/// The trigger's entries are the last steps, and come back by themselves too.
fn steps(
    scenario: &ScenarioSpec,
    app: &App,
    variables: &Variables,
    ctx: &PlanContext<'_>,
    lasts: HumanDuration,
) -> Result<(Vec<Step>, Vec<Operation>), Invalid> {
    let read = |written: &Value| match step(scenario, variables.fill(written)?, ctx, lasts)? {
        Step::Operation(Operation::Spike(_)) if app.load.is_empty() => Err(Invalid::new("", "a spike needs app.load")),
        step => Ok(step),
    };
    let mut steps = each("faults", &scenario.faults, read)?;
    let trigger = each("trigger", &scenario.trigger, |written| match read(written)? {
        Step::Operation(operation) => Ok(operation),
        _ => Err(Invalid::new(
            "do",
            format!("a trigger is one of {}", Operation::VERBS.join(", ")),
        )),
    })?;
    if scenario.recurring_must_run && scenario.recurring.is_none() {
        return Err(Invalid::new("recurringMustRun", "name the CronJob in recurring"));
    }
    steps.extend(trigger.iter().cloned().map(Step::Operation));
    Ok((steps, trigger))
}

fn is_the_toolbox(manifest: &Manifest) -> bool {
    manifest.kind == kinds::STATEFUL_SET && manifest.name == labels::TOOLBOX
}

fn step(scenario: &ScenarioSpec, written: Value, ctx: &PlanContext<'_>, lasts: HumanDuration) -> Result<Step, Invalid> {
    let mut step = Step::read(written, ctx.namespace)?;
    if step.node().is_some() && !scenario.is_exclusive() {
        return Err(Invalid::new(
            "",
            "write `kind: Node` out: it decides whether the episode runs alone",
        ));
    }
    if scenario.existing_namespace().is_some() && !step.can_be_restored() {
        return Err(Invalid::new(
            "",
            "an existing namespace could not be put back after this",
        ));
    }
    match &mut step {
        Step::Fault(fault) => {
            fault.duration = lasts;
            fault.target.namespace = (fault.target.kind != TargetKind::Node).then(|| ctx.namespace.to_owned());
        }
        Step::Create(manifest) => pods::prepare(manifest, None),
        _ => {}
    }
    Ok(step)
}

fn symptom(scenario: &ScenarioSpec, variables: &Variables) -> Result<Symptom, Invalid> {
    let read = |template: &Value| input::with_defaults(&variables.fill(template)?, input::decode::<Symptom>);
    let written = scenario.symptom.as_ref().map(read).transpose()?;
    let well = Symptom {
        healthy: true,
        ..Symptom::default()
    };
    match written.filter(|symptom| *symptom != Symptom::default() && *symptom != well) {
        None if scenario.is_a_control() => Ok(well),
        None => Err(Invalid::new(
            "",
            "say what must be seen once the faults are in, such as `requestsFail: true`",
        )),
        Some(_) if scenario.is_a_control() => Err(Invalid::new("", "a scenario without faults has no symptom")),
        Some(symptom) => Ok(symptom),
    }
}

fn cause(written: &Value) -> Result<RootCause, Invalid> {
    let root: RootCause = input::decode(written)?;
    match kinds::parse_reference(&root.object) {
        Err(why) if root.cause != Cause::None => Err(Invalid::new("object", why)),
        _ => Ok(root),
    }
}
