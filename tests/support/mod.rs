//! What the tests on kind and those on a bare API server share, with the benchmarks.

#[cfg(feature = "autoscaler")]
pub mod autoscaler;
mod binary;
pub mod clients;
pub mod image;
pub mod kill;
pub mod live;
pub mod obstacle;
pub mod pool;
pub mod real_apps;
pub mod scaler;
mod settings;
pub mod shop;

use std::{
    env,
    fmt::Debug,
    fs::File,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub const SYSTEM_NAMESPACE: &str = "breakfix-system";

pub fn cluster_name() -> String {
    if is_on_kind() {
        env::var("BREAKFIX_TEST_CLUSTER").unwrap_or("breakfix".to_owned())
    } else {
        from_api_server("BREAKFIX_TEST_API_CLUSTER")
    }
}

/// The test binary decides the tier, so that no setting can turn the tests of one tier on the cluster of another.
fn is_on_kind() -> bool {
    env!("CARGO_CRATE_NAME") != "api"
}

/// A variable that `hack/with-api-server` sets.
fn from_api_server(variable: &str) -> String {
    env::var(variable).expect("there is no API server: run these tests by `make test-api`")
}

pub fn context() -> String {
    if is_on_kind() {
        format!("kind-{}", cluster_name())
    } else {
        cluster_name()
    }
}

/// Other projects' fixtures, which are not in the repository. A test that reads them is `#[ignore]`d.
pub fn reference(part: &str) -> std::path::PathBuf {
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/reference");
    let path = std::path::Path::new(&env::var("BREAKFIX_REFERENCE").unwrap_or(beside.to_owned())).join(part);
    assert!(
        path.exists(),
        "no reference data at {}: set BREAKFIX_REFERENCE",
        path.display()
    );
    path
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        assert!(
            self.code != 0 && self.stderr.contains(words),
            "expected {words:?}: {}{}",
            self.stdout,
            self.stderr
        );
    }
}

pub fn run(command: &mut Command, stdin: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn in_context(program: &str, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["--context", &context()]).args(line.split_whitespace());
    command
}

pub fn breakfix_command(line: &str) -> Command {
    in_context(&binary::path(), line)
}

pub fn breakfix(line: &str) -> Ran {
    run(&mut breakfix_command(line), "")
}

pub fn kubectl(line: &str) -> Ran {
    run(&mut in_context("kubectl", line), "")
}

/// `kubectl LINE -f -` with the object.
pub fn kubectl_with(line: &str, object: &Value) -> Ran {
    run(in_context("kubectl", line).args(["-f", "-"]), &object.to_string())
}

#[track_caller]
pub fn get(what: &str) -> Value {
    kubectl(&format!("get {what} -o json")).json()
}

/// The first of these pods that is not on its way out. One that was replaced is listed until it has stopped.
#[track_caller]
pub fn staying_pod(pods: &Value) -> Value {
    let staying = items(&pods["items"])
        .iter()
        .find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    staying.unwrap_or_else(|| panic!("no pod stays: {pods}")).clone()
}

pub fn exists(what: &str) -> bool {
    !kubectl(&format!("get {what} --ignore-not-found -o name"))
        .ok()
        .is_empty()
}

/// Runs podman or docker.
pub fn engine(line: &str) -> Ran {
    engine_with(line, "")
}

pub fn engine_with(line: &str, stdin: &str) -> Ran {
    let engine = env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or("docker".to_owned());
    run(Command::new(engine).args(line.split_whitespace()), stdin)
}

/// Runs a command inside a kind node.
pub fn on_node(node: &str, line: &str) -> Ran {
    engine(&format!("exec {node} {line}"))
}

/// Reads until `holds` accepts what was read, and fails with the last reading at the deadline.
#[track_caller]
pub fn eventually<T: Debug>(seconds: u64, mut read: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        let value = read();
        if holds(&value) {
            return value;
        }
        assert!(Instant::now() < deadline, "still, after {seconds} s: {value:?}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

#[track_caller]
pub fn goes(what: &str) {
    eventually(120, || exists(what), |there| !there);
}

/// kubectl's STATUS column, by name.
pub fn statuses(what: &str, column: usize) -> Vec<(String, String)> {
    let table = kubectl(&format!("get {what} --no-headers")).ok();
    let cell = |line: &str, index| line.split_whitespace().nth(index).unwrap().to_owned();
    table.lines().map(|line| (cell(line, 0), cell(line, column))).collect()
}

#[track_caller]
pub fn nodes_recover_within(seconds: u64) {
    eventually(
        seconds,
        || statuses("nodes", 1),
        |nodes| nodes.len() == 3 && nodes.iter().all(|node| node.1 == "Ready"),
    );
}

#[track_caller]
pub fn items(list: &Value) -> &Vec<Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

#[track_caller]
pub fn find<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    items(list)
        .iter()
        .find(|item| item[field] == value)
        .unwrap_or_else(|| panic!("no {field} {value} in {list}"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

#[track_caller]
pub fn assert_has(value: &Value, words: &str) {
    assert!(text(value).contains(words), "no {words:?} in {value}");
}

/// A patch of the sample app's container.
pub fn container_patch(workload: &str, mut container: Value) -> Value {
    container["name"] = "main".into();
    pod_patch(workload, json!({"containers": [container]}))
}

pub fn pod_patch(workload: &str, spec: Value) -> Value {
    let kind = if workload == "store" { "sts" } else { "deployment" };
    json!({"action_type": "patch", "resource_type": kind, "name": workload, "patch": {"spec": {"template": {"spec": spec}}}})
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: Value,
}

impl Reply {
    /// Whether a reset has got its answer, and is not to be sent again.
    pub fn is_final(&self) -> bool {
        self.status != 429 && self.body["code"] != "still_preparing"
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn is_problem(&self, status: u16, words: &str) {
        assert_eq!(
            (self.status, &self.body["status"]),
            (status, &json!(status)),
            "{}",
            self.body
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_has(&self.body["detail"], words);
    }
}

/// A process that listens on this machine, and says where on its first line.
pub struct PortForward {
    /// None for a server that is a local process already.
    child: Option<Child>,
    pub address: String,
    secret: Arc<OnceLock<String>>,
}

impl Drop for PortForward {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = (child.kill(), child.wait());
        }
    }
}

impl PortForward {
    pub fn open(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        drop(command);
        let mut lines = BufReader::new(reader).lines();
        let first = lines.next().unwrap().unwrap();
        let mut forward = Self {
            child: Some(child),
            address: String::new(),
            secret: Arc::default(),
        };
        let secret = forward.secret.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                if let Some((_, printed)) = line.split_once("#token=") {
                    secret.get_or_init(|| printed.to_owned());
                }
            }
        });
        let address = first
            .split([' ', '/'])
            .find(|word| word.parse::<std::net::SocketAddr>().is_ok());
        forward.address = address.unwrap_or_else(|| panic!("{first}")).to_owned();
        forward
    }

    pub fn connect(flags: &str) -> Self {
        Self::open(breakfix_command(&format!("connect --port 0 {flags}")))
    }

    /// What `connect` printed. As a bearer token it lifts the limits of a lent one.
    #[track_caller]
    pub fn secret(&self) -> &str {
        eventually(30, || self.secret.get(), Option::is_some).unwrap()
    }

    /// To the server itself, with nothing adding a token.
    pub fn direct() -> Self {
        if is_on_kind() {
            return Self::forward(SYSTEM_NAMESPACE, "service/breakfix", 8000);
        }
        Self {
            child: None,
            address: from_api_server("BREAKFIX_TEST_SERVER"),
            secret: Arc::default(),
        }
    }

    pub fn forward(namespace: &str, target: &str, port: u16) -> Self {
        Self::open(in_context(
            "kubectl",
            &format!("port-forward -n {namespace} {target} :{port}"),
        ))
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = config.timeout_global(Some(Duration::from_secs(100))).build().into();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address));
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value));
        let (parts, mut body) = agent.run(request.body(body).unwrap()).unwrap().into_parts();
        let body = body.read_to_string().unwrap();
        let body = serde_json::from_str(&body).unwrap_or(Value::String(body));
        Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body,
        }
    }

    pub fn call(&self, method: &str, path: &str, token: Option<&str>, body: &str) -> Reply {
        let bearer = token.map(|token| format!("Bearer {token}"));
        self.send(
            method,
            path,
            &Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer))),
            body,
        )
    }

    /// Sends a reset until it has got its answer.
    #[track_caller]
    pub fn reset(&self, key: &str, options: &Value) -> Reply {
        let ask = || {
            self.send(
                "POST",
                "/v1/episodes",
                &[("idempotency-key", key)],
                &options.to_string(),
            )
        };
        eventually(240, ask, Reply::is_final)
    }
}

/// A test's hold on the cluster, with `breakfix connect` running.
pub struct Cluster {
    pub forward: PortForward,
    _turn: File,
}

impl Cluster {
    pub fn shared() -> Self {
        Self::take(File::lock_shared)
    }

    /// For a test that breaks a node or the server, or whose client gives a reset one try, which a busy cluster can miss.
    pub fn alone() -> Self {
        Self::take(File::lock)
    }

    /// A file lock works between threads and between processes, so under any test runner.
    fn take(lock: fn(&File) -> std::io::Result<()>) -> Self {
        let turn = File::create(format!("{}/{}.lock", env!("CARGO_TARGET_TMPDIR"), cluster_name())).unwrap();
        lock(&turn).unwrap();
        Self {
            forward: PortForward::connect(""),
            _turn: turn,
        }
    }

    #[track_caller]
    pub fn reset(&self, options: Value) -> Episode<'_> {
        self.adopt(&self.forward.reset(&fastrand::u64(..).to_string(), &options).ok())
    }

    /// From a reset's reply.
    pub fn adopt(&self, started: &Value) -> Episode<'_> {
        let [id, token, namespace] = ["id", "token", "namespace"].map(|field| text(&started[field]).to_owned());
        Episode {
            forward: &self.forward,
            id,
            token,
            namespace,
            first: started["observation"].clone(),
        }
    }
}

pub struct Episode<'a> {
    forward: &'a PortForward,
    pub id: String,
    pub token: String,
    pub namespace: String,
    /// The observation that reset returned.
    pub first: Value,
}

impl Drop for Episode<'_> {
    fn drop(&mut self) {
        kubectl(&format!(
            "delete episode {} -n {SYSTEM_NAMESPACE} --ignore-not-found --timeout 120s",
            self.id
        ));
    }
}

impl Episode<'_> {
    pub fn path(&self, rest: &str) -> String {
        format!("/v1/episodes/{}{rest}", self.id)
    }

    pub fn call(&self, method: &str, rest: &str, body: &str) -> Reply {
        self.forward.call(method, &self.path(rest), Some(&self.token), body)
    }

    pub fn try_step(&self, action: &Value) -> Reply {
        self.call("POST", "/step", &json!({"action": action}).to_string())
    }

    #[track_caller]
    pub fn step(&self, action: Value) -> Value {
        self.try_step(&action).ok()
    }

    /// A step that the cluster accepts.
    #[track_caller]
    pub fn act(&self, action: Value) -> Value {
        let stepped = self.step(action.clone());
        assert_eq!(stepped["info"]["error"], Value::Null, "{action}");
        stepped
    }

    #[track_caller]
    pub fn output(&self, action: Value) -> Value {
        self.act(action)["info"]["output"].clone()
    }

    #[track_caller]
    pub fn is_refused(&self, action: Value, words: &str) {
        let info = self.step(action.clone())["info"].clone();
        assert!(
            info["error"].as_str().is_some_and(|error| error.contains(words)),
            "{action}: no {words:?} in {info}"
        );
    }

    #[track_caller]
    pub fn submit(&self) -> Value {
        let send = || self.act(json!({"action_type": "submit"}))["info"].clone();
        eventually(300, send, |info| info["pending"].is_null())["result"].clone()
    }

    #[track_caller]
    pub fn observe(&self) -> Value {
        self.call("GET", "/observation", "").ok()
    }

    #[track_caller]
    pub fn view(&self) -> Value {
        self.call("GET", "", "").ok()
    }

    #[track_caller]
    pub fn await_result(&self) -> Value {
        eventually(90, || self.view(), |view| view["phase"] == "Finished")["result"].clone()
    }

    /// With the secret of `connect`. The result then has `answer_read`.
    #[track_caller]
    pub fn repair(&self) -> Value {
        self.forward
            .call("GET", &self.path("/answer"), Some(self.forward.secret()), "")
            .ok()["repair"][0]
            .clone()
    }

    /// The Deployment that the fault took down.
    pub fn broken(&self) -> &str {
        text(
            &items(&self.first["deployments"])
                .iter()
                .find(|found| found["available_replicas"] == 0)
                .unwrap()["name"],
        )
    }

    /// kubectl with nothing but the episode's token.
    pub fn kubectl(&self, line: &str) -> Ran {
        let mut config = kubectl("config view --minify --raw -o json").json();
        config["users"][0]["user"] = json!({"token": self.token});
        config["contexts"][0]["context"]["namespace"] = json!(self.namespace);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        run(in_context("kubectl", line).env("KUBECONFIG", file.path()), "")
    }
}

/// A namespace of a test's own.
pub struct Namespace(pub String);

impl Drop for Namespace {
    fn drop(&mut self) {
        kubectl(&format!("delete namespace {} --wait=false", self.0));
    }
}

impl Namespace {
    pub fn new(enabled: bool) -> Self {
        let name = format!("test-{}", fastrand::u32(..));
        kubectl(&format!("create namespace {name}")).ok();
        kubectl(&format!("label namespace {name} breakfix.dev/enabled={enabled}")).ok();
        Self(name)
    }

    /// A Deployment of pods that only sit there, with `spec` added to theirs.
    pub fn workload(&self, name: &str, replicas: i32, mut spec: Value) -> Value {
        let image =
            get(&format!("deployment breakfix -n {SYSTEM_NAMESPACE}"))["spec"]["template"]["spec"]["containers"][0]["image"]
                .clone();
        spec["containers"] = json!([{"name": "main", "image": image, "args": ["sample-app", "frontend"],
            "env": [{"name": "UPSTREAM_URL", "value": "http://localhost:1"}], "resources": {"requests": {"cpu": "10m"}}}]);
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": self.0},
            "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": spec}}})
    }
}
