//! Faults in a live namespace. Each is written with the caller's token, so admission checks its real author.

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::LiveService;
use crate::{
    cluster::{self, EventNote},
    faults::{
        self, FaultContext, Streams,
        crd::{Fault, FaultPhase, FaultSpec, FaultStatus},
        guards,
        rules::reach,
        types::{FaultList, FaultView},
    },
    objects::{labels, namespaces, snapshot::Shared},
    server::service::{Caller, Error, access::Right},
    util::{
        clock::Time,
        error,
        input::{self, Invalid},
    },
};

const AWAIT_ADMISSION_SECONDS: u64 = 10;

/// A Fault's spec, with these beside its fields.
#[derive(Serialize, JsonSchema)]
pub struct FaultRequest {
    #[serde(flatten)]
    spec: FaultSpec,
    /// Made from the type by default.
    name: Option<String>,
    /// Checks the guards and lists the targets, and stores nothing.
    #[serde(default)]
    dry_run: bool,
}

impl FaultRequest {
    fn parse(body: &Value) -> Result<Self, Invalid> {
        let mut fields = body
            .as_object()
            .cloned()
            .ok_or_else(|| Invalid::new("", "expected an object"))?;
        let name = match fields.remove("name").filter(|name| !name.is_null()) {
            Some(Value::String(name)) if labels::is_object_name(&name) => Some(name),
            Some(_) => return Err(Invalid::new("name", "use lower-case letters, digits, '-' and '.'")),
            None => None,
        };
        let dry_run = fields.remove("dry_run").map_or(Some(false), |flag| flag.as_bool());
        let dry_run = dry_run.ok_or_else(|| Invalid::new("dry_run", "expected true or false"))?;
        let spec: FaultSpec = input::decode(&Value::Object(fields))?;
        Ok(Self {
            name,
            dry_run: dry_run || spec.dry_run,
            spec,
        })
    }
}

fn to<'a>(verb: &'a str, namespace: &'a str) -> Right<'a> {
    Right::On {
        verb,
        group: "breakfix.dev",
        resource: "faults",
        namespace,
    }
}

/// The API server's refusal of a write to a Fault, in the API's own terms.
fn refusal(error: kube::Error) -> Error {
    let words = cluster::explain(&error);
    let kube::Error::Api(status) = error else {
        return anyhow::anyhow!(words).into();
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    match (status.code, causes.find(|cause| cause.field.starts_with("spec"))) {
        (400 | 422, Some(cause)) => Invalid::new(
            cause.field.trim_start_matches("spec").trim_start_matches('.'),
            &cause.message,
        )
        .into(),
        (400 | 422, None) => Invalid::new("", words).into(),
        (401, _) => Error::Unauthenticated(words),
        (403, _) => Error::Forbidden(words),
        (404, _) => Error::NotFound(words),
        (409, _) => Error::Conflict(words),
        _ => anyhow::anyhow!(words).into(),
    }
}

fn guards_refusal(why: String) -> Error {
    if why.starts_with(guards::TAKEN) {
        Error::Conflict(why)
    } else {
        Invalid::new("target", why).into()
    }
}

impl LiveService {
    fn faults_as(&self, caller: &Caller, namespace: &str) -> Result<Api<Fault>, Error> {
        Ok(Api::namespaced(
            self.cluster.callers.with_token(&caller.token)?,
            namespace,
        ))
    }

    fn fault_view(&self, fault: &Fault) -> FaultView {
        fault.view(&self.cluster.settings.namespace)
    }

    /// An episode's faults are its secret, and end with it.
    fn live_faults(&self, namespace: Option<&str>) -> Vec<Shared<Fault>> {
        let (store, system_namespace) = (self.cluster.caches.of::<Fault>(), &self.cluster.settings.namespace);
        let mut found = namespace.map_or_else(|| store.all(), |namespace| store.list(namespace));
        found.retain(|fault| fault.episode(system_namespace).is_none());
        found
    }

    fn live_fault(&self, namespace: &str, name: &str) -> Result<Shared<Fault>, Error> {
        let found = self
            .live_faults(Some(namespace))
            .into_iter()
            .find(|fault| fault.name_any() == name);
        found.ok_or_else(|| Error::NotFound(format!("no fault {:?} in namespace {namespace}", input::clip(name, 80))))
    }

    /// Answers once the guards have admitted it. A refusal stores nothing, unless a rival got in between.
    pub async fn create_fault(&self, caller: &Caller, namespace: &str, body: &Value) -> Result<FaultView, Error> {
        let found = self.live_namespace(caller, namespace, to("create", namespace)).await?;
        self.check_no_episode(caller, &found)?;
        let FaultRequest { spec, name, dry_run } = FaultRequest::parse(body)?;
        let (api, fault) = (
            self.faults_as(caller, namespace)?,
            Fault::signed(name, namespace, spec, caller.name()),
        );
        let checked = api
            .create(
                &PostParams {
                    dry_run: true,
                    field_manager: None,
                },
                &fault,
            )
            .await
            .map_err(refusal)?;
        let preview = self.preview(checked).await?;
        if dry_run {
            return Ok(FaultView {
                dry_run,
                ..self.fault_view(&preview)
            });
        }
        let created = api.create(&PostParams::default(), &fault).await.map_err(refusal)?;
        self.note_change(caller, &created, "Requested").await;
        let admitted = || {
            let seen = self.cluster.caches.of::<Fault>().get(namespace, &created.name_any());
            seen.filter(|seen| seen.uid() == created.uid() && seen.phase() != FaultPhase::Pending)
                .ok_or(())
        };
        let Ok(seen) = cluster::until(cluster::after(AWAIT_ADMISSION_SECONDS), admitted).await else {
            return Ok(self.fault_view(&created));
        };
        match seen
            .status
            .as_ref()
            .filter(|status| status.undo.is_none())
            .and_then(|status| status.failure.clone())
        {
            Some(why) => Err(guards_refusal(why)),
            None => Ok(self.fault_view(&seen)),
        }
    }

    /// The fault with the targets that it would have now.
    async fn preview(&self, mut fault: Fault) -> Result<Fault, Error> {
        let cluster = &self.cluster;
        let namespace = reach::target_namespace(&fault, &cluster.settings.namespace)
            .map_err(|refusal| Error::Forbidden(refusal.0))?;
        let namespace = namespace.as_deref().unwrap_or_default();
        if let Some(found) = cluster.caches.namespaces.get("", namespace) {
            namespaces::may_change(&found).map_err(|refusal| Error::Forbidden(refusal.0))?;
        }
        let (snapshot, streams) = (cluster.caches.snapshot(namespace)?, Streams::default());
        let deadline = Time::now() + fault.spec.duration.0;
        let ctx = FaultContext {
            cluster,
            streams: &streams,
            fault: &fault,
            namespace,
            snapshot: Some(&snapshot),
            deadline,
        };
        let prepared = guards::admit(ctx).await.map_err(|error| match error {
            error::Error::Refused(why) => guards_refusal(why),
            error::Error::Transient(why) => anyhow::anyhow!(why).into(),
        })?;
        fault.status = Some(FaultStatus {
            undo: Some(prepared.undo),
            victims: prepared.victims,
            ..FaultStatus::default()
        });
        Ok(fault)
    }

    /// Without a namespace, those of all.
    pub async fn faults(&self, caller: &Caller, namespace: Option<&str>) -> Result<FaultList, Error> {
        match namespace {
            Some(namespace) => drop(self.live_namespace(caller, namespace, to("list", namespace)).await?),
            None => self
                .access
                .require(caller, to("list", ""))
                .await
                .and(super::await_fresh(&self.cluster).await)?,
        }
        Ok(FaultList {
            items: self
                .live_faults(namespace)
                .iter()
                .map(|fault| self.fault_view(fault))
                .collect(),
        })
    }

    pub async fn fault(&self, caller: &Caller, namespace: &str, name: &str) -> Result<FaultView, Error> {
        self.live_namespace(caller, namespace, to("get", namespace)).await?;
        Ok(self.fault_view(&self.live_fault(namespace, name)?.object))
    }

    /// Ends the fault and leaves its record, so that GitOps has nothing to make again.
    pub async fn abort_fault(&self, caller: &Caller, namespace: &str, name: &str) -> Result<FaultView, Error> {
        self.live_namespace(caller, namespace, to("patch", namespace)).await?;
        let found = self.live_fault(namespace, name)?;
        if found.phase().is_over() {
            return Ok(self.fault_view(&found));
        }
        let (api, patch) = (
            self.faults_as(caller, namespace)?,
            Patch::Merge(faults::crd::abort_patch(caller.name())),
        );
        let aborted = api
            .patch(name, &PatchParams::default(), &patch)
            .await
            .map_err(refusal)?;
        self.note_change(caller, &aborted, "AbortRequested").await;
        Ok(self.fault_view(&aborted))
    }

    /// Without a name, all of the namespace's. Each is undone before it goes.
    pub async fn delete_faults(
        &self,
        caller: &Caller,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<FaultList, Error> {
        self.live_namespace(caller, namespace, to("delete", namespace)).await?;
        let doomed = match name {
            Some(name) => vec![self.live_fault(namespace, name)?],
            None => self.live_faults(Some(namespace)),
        };
        let (api, mut items) = (self.faults_as(caller, namespace)?, Vec::new());
        for fault in doomed {
            let only_this = Preconditions {
                uid: fault.uid(),
                resource_version: None,
            };
            let params = DeleteParams::default().preconditions(only_this);
            if api
                .delete_opt(&fault.name_any(), &params)
                .await
                .map_err(refusal)?
                .is_some()
            {
                self.note_change(caller, &fault, "DeletionRequested").await;
                items.push(self.fault_view(&fault));
            }
        }
        Ok(FaultList { items })
    }

    async fn note_change(&self, caller: &Caller, fault: &Fault, reason: &'static str) {
        let words = format!("{} on {}, by {}", fault.spec.r#type, fault.spec.target, caller.name());
        self.cluster.announce(fault, EventNote::Normal(reason, words)).await;
    }
}
