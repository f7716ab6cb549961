//! `eval --in-cluster`: the same command as a Job beside the server, with its run folder on a claim.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Eval, transfer};
use crate::{
    cli::{BadInput, Verdict, output},
    cluster::{self, KubeContext, connection::Target},
    eval::Agent,
    objects::{health::pod, labels},
    util::units,
};

const VOLUME: &str = "/results";
const RUN_FOLDER: &str = "/results/run";
const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// These mean something only on this machine. Each takes a value.
const LOCAL_FLAGS: [&str; 7] = [
    "--context",
    "--kubeconfig",
    "--namespace",
    "-n",
    "--out",
    "--job-secret",
    "--job-storage",
];

#[derive(Args)]
#[command(next_help_heading = "As a Job")]
pub struct InCluster {
    /// Play in a Job, which goes on without this command; with --out, wait for it and fetch its results
    #[arg(long, conflicts_with_all = ["url", "file", "fetch", "system_prompt"])]
    pub in_cluster: bool,
    /// A Secret in breakfix's namespace whose keys become the Job's variables, such as a model's key
    #[arg(long, value_name = "NAME", requires = "in_cluster", value_parser = crate::cli::name)]
    job_secret: Option<String>,
    /// The size of the claim for the Job's results
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = size)]
    job_storage: String,
    /// Wait for this Job, and fetch its results into --out
    #[arg(long, value_name = "JOB", requires = "out", conflicts_with_all = ["url", "file"], value_parser = crate::cli::name)]
    pub fetch: Option<String>,
}

fn size(text: &str) -> Result<String, &'static str> {
    units::quantity(text)
        .filter(|bytes| *bytes > 0.0)
        .map(|_| text.to_owned())
        .ok_or("give a size, such as 5Gi")
}

/// The command line without its local flags. Kubernetes would expand `$(NAME)` in an argument.
fn forwarded(mut args: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    while let Some(arg) = args.next() {
        let flag = if arg.starts_with("-n") {
            "-n"
        } else {
            arg.split('=').next().unwrap_or_default()
        };
        if LOCAL_FLAGS.contains(&&*arg) {
            args.next();
        } else if !LOCAL_FLAGS.contains(&flag) && arg != "--in-cluster" {
            kept.push(arg.replace('$', "$$"));
        }
    }
    kept
}

/// On the server's image and nodes, where no episode breaks it.
/// It restarts no container, so its Job sees each exit code.
fn pod_beside(server: &Value, claim: &str, args: &[String]) -> Value {
    let copied = [
        "imagePullSecrets",
        "nodeSelector",
        "tolerations",
        "priorityClassName",
        "securityContext",
    ];
    let mut spec = Value::from_iter(copied.map(|field| (field, server[field].clone())));
    spec["securityContext"]["fsGroup"] = server["securityContext"]["runAsGroup"].clone();
    (spec["restartPolicy"], spec["automountServiceAccountToken"]) = ("Never".into(), false.into());
    spec["volumes"] =
        json!([{"name": "results", "persistentVolumeClaim": {"claimName": claim}}, {"name": "tmp", "emptyDir": {}}]);
    let main = &server["containers"][0];
    spec["containers"] = json!([{"name": "main", "image": main["image"], "args": args, "securityContext": main["securityContext"],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}, "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "results", "mountPath": VOLUME}, {"name": "tmp", "mountPath": "/tmp"}]}]);
    json!({"metadata": {"labels": {"app.kubernetes.io/name": "breakfix", labels::COMPONENT: "eval"}}, "spec": spec})
}

/// The flag by which the Job knows the server, and the volume with that flag's file. A certificate from `tls.secretName`
/// may lack the Service's name, and its CA is unknown. Its key stays out of the Job.
fn trust_in(server: &Value) -> (&'static str, Value) {
    let mut volumes = server["volumes"].as_array().into_iter().flatten();
    match volumes.find(|volume| volume["name"] == "tls") {
        Some(mounted) => (
            "--server-cert=/tls/tls.crt",
            json!({"name": "tls", "secret": {"secretName": mounted["secret"]["secretName"],
                "items": [{"key": "tls.crt", "path": "tls.crt"}]}}),
        ),
        None => (
            "--server-ca=/tls/ca.crt",
            json!({"name": "tls", "configMap": {"name": "breakfix-ca"}}),
        ),
    }
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut()
        .into_iter()
        .for_each(|items| items.push(item.clone()));
}

struct Installation<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Eval {
    pub(super) async fn as_a_job(&self, targets: &[Target]) -> Result<Verdict> {
        let [target] = targets else {
            bail!(BadInput("a Job runs in one cluster: give one --context".to_owned()))
        };
        let is_a_program = matches!(self.agent, Agent::Exec(_) | Agent::Container(_));
        ensure!(
            !is_a_program,
            BadInput("a Job has only breakfix's own image: run your own with `eval --server`".to_owned())
        );
        let is_in_use = self.out.as_ref().and_then(|out| out.read_dir().ok()?.next()).is_some();
        ensure!(
            !is_in_use,
            self.bad_folder(&anyhow::anyhow!("a Job's results need a folder that is empty"))
        );
        let connection = target.connect().await?;
        let installation = Installation {
            client: &connection.client,
            namespace: &self.namespace,
        };
        let name = match &self.job.fetch {
            Some(name) => name.clone(),
            None => {
                // So that a wrong name is refused here, and the apps' image is in place.
                self.choice
                    .among(&Vec::from_iter(&self.open(target).await?.scenarios))?;
                let name = installation.start(&self.job).await?;
                output::write(&format!("{name}\n"))?;
                let place = format!("-n {} --context {}", self.namespace, connection.context);
                output::note(&format!(
                    "it goes on without this command. To follow it: kubectl logs -f job/{name} {place}"
                ));
                output::note(&format!(
                    "for its results: breakfix eval --fetch {name} --out DIR {place}"
                ));
                name
            }
        };
        match &self.out {
            Some(out) => installation.fetch(&name, out).await,
            None => Ok(true),
        }
    }
}

impl Installation<'_> {
    fn api<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    /// The spec of its pods.
    async fn server(&self) -> Result<Value> {
        let found = self
            .api::<Deployment>()
            .get("breakfix")
            .await
            .doing("reading the installation")?;
        Ok(json!(found.spec)["template"]["spec"].take())
    }

    /// Gives the Job's name. A pod that is lost is followed by another, which resumes the run.
    async fn start(&self, flags: &InCluster) -> Result<String> {
        let (server, name) = (self.server().await?, format!("eval-{:08x}", fastrand::u32(..)));
        if let Some(secret) = &flags.job_secret
            && let Ok(None) = self.api::<Secret>().get_metadata_opt(secret).await
        {
            bail!(BadInput(format!("there is no Secret {secret} in {}", self.namespace)));
        }
        let mut args = forwarded(
            std::env::args_os()
                .skip(1)
                .map(|arg| arg.to_string_lossy().into_owned()),
        );
        let (trust, tls_volume) = trust_in(&server);
        let url = format!("https://breakfix.{}.svc:8000", self.namespace);
        args.extend(["--server", &url, trust, "--token-file", TOKEN, "--out", RUN_FOLDER].map(str::to_owned));
        let mut template = pod_beside(&server, &name, &args);
        let pod = &mut template["spec"];
        (pod["serviceAccountName"], pod["automountServiceAccountToken"]) = ("breakfix-operator".into(), true.into());
        push(&mut pod["volumes"], tls_volume);
        push(
            &mut pod["containers"][0]["volumeMounts"],
            json!({"name": "tls", "mountPath": "/tls"}),
        );
        pod["containers"][0]["envFrom"] = flags
            .job_secret
            .iter()
            .map(|name| json!({"secretRef": {"name": name}}))
            .collect();
        let rules = json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1, 2]}}]);
        let job = json!({"metadata": {"name": name, "labels": template["metadata"]["labels"]},
            "spec": {"backoffLimit": 4, "podFailurePolicy": {"rules": rules}, "template": template}});
        let job = self
            .api::<Job>()
            .create(&PostParams::default(), &Deserialize::deserialize(&job)?)
            .await
            .doing("creating the Job")?;
        let claim = json!({"metadata": {"name": name, "ownerReferences": [job.owner_ref(&())]},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": flags.job_storage}}}});
        let created = self
            .api::<PersistentVolumeClaim>()
            .create(&PostParams::default(), &Deserialize::deserialize(&claim)?)
            .await;
        if created.is_err() {
            self.api::<Job>()
                .delete(&name, &DeleteParams::background())
                .await
                .doing("deleting the Job that got no claim")?;
        }
        created.doing("creating the Job's claim").map(|_| name)
    }

    /// Gives the Job, and why it failed if it did. A cluster that is out of reach for a while is waited for.
    async fn await_end(&self, name: &str) -> Result<(Job, Option<String>)> {
        let (its_pods, mut told) = (ListParams::default().labels(&format!("job-name={name}")), None);
        loop {
            let pods = self
                .api::<Pod>()
                .list(&its_pods)
                .await
                .map(|listed| listed.items)
                .unwrap_or_default();
            let stuck = pods
                .iter()
                .find(|found| pod::phase(found) == "Pending" && pod::is_failing(found));
            let why = stuck.map(|found| pod::unschedulable(found).map_or(pod::reason(found), str::to_owned));
            if let Some(words) = why.as_ref().filter(|_| why != told) {
                output::note(&format!("the Job's pod is waiting: {words}"));
            }
            told = why;
            let found = match self.api::<Job>().get(name).await {
                Err(error) if cluster::refusal_code(&error) == Some(404) => {
                    bail!(BadInput(format!("there is no Job {name} in {}", self.namespace)))
                }
                Err(error) if cluster::refusal_code(&error).is_none_or(|code| code >= 500) => None,
                found => Some(found.doing("reading the Job")?),
            };
            if let Some(job) = found {
                ensure!(
                    labels::label(&job.metadata, labels::COMPONENT) == Some("eval"),
                    BadInput(format!("Job {name} is no eval"))
                );
                let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
                if let Some(end) =
                    conditions.find(|it| it.status == "True" && ["Complete", "Failed"].contains(&&*it.type_))
                {
                    let failure = end.message.clone().filter(|_| end.type_ == "Failed");
                    return Ok((job, failure));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The verdict is the Job's own.
    async fn fetch(&self, name: &str, out: &Path) -> Result<Verdict> {
        let (job, failure) = self.await_end(name).await?;
        let log = format!("kubectl logs job/{name} -n {}", self.namespace);
        if failure.as_ref().is_some_and(|why| why.contains("exit code 2 ")) {
            bail!(BadInput(format!("the Job refused its flags: {log}")));
        }
        let mut sender = pod_beside(
            &self.server().await?,
            name,
            &["send-folder", RUN_FOLDER].map(str::to_owned),
        );
        sender["metadata"]["generateName"] = format!("{name}-fetch-").into();
        sender["metadata"]["ownerReferences"] = json!([job.owner_ref(&())]);
        (
            sender["spec"]["containers"][0]["stdin"],
            sender["spec"]["activeDeadlineSeconds"],
        ) = (true.into(), 3600.into());
        let pods = self.api::<Pod>();
        let sender = pods
            .create(&PostParams::default(), &Deserialize::deserialize(&sender)?)
            .await
            .doing("creating a pod for the results")?;
        let received = transfer::receive(&pods, &sender.name_any(), out).await;
        pods.delete_opt(&sender.name_any(), &DeleteParams::default().grace_period(0))
            .await
            .doing("deleting that pod")?;
        received.with_context(|| format!("fetching the results ({log})"))?;
        output::note(&format!(
            "the results are in {}. This deletes the cluster's copy: kubectl delete job {name} -n {}",
            out.display(),
            self.namespace
        ));
        match failure {
            Some(why) if !why.contains("exit code 1 ") => bail!("the Job failed: {why}. See {log}"),
            failure => Ok(failure.is_none()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_gets_every_flag_but_the_local_ones_and_each_as_it_was_written() {
        let line = "--context a eval --in-cluster -nhome --out=run --kubeconfig k --no-noise --request-field stop=$(KEY) --job-secret s -o json";
        assert_eq!(
            forwarded(line.split(' ').map(str::to_owned)).join(" "),
            "eval --no-noise --request-field stop=$$(KEY) -o json"
        );
    }
}
