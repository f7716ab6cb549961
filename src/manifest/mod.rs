//! The Server model: one short description becomes a workload and all that it needs.

mod container;
mod render;
mod server;

pub use render::{App, render};
pub use server::{Server, WorkloadType};

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{input, testing};

    const APP: App<'static> = App { name: "sampleapp", environment: "prod", namespace: "sampleappns-prod" };

    fn rendered(server: Value) -> Result<Vec<Value>, input::Invalid> {
        render(&input::decode(&server)?, &APP)
    }

    #[test]
    fn it_renders_what_konfig_renders() {
        let Some(folder) = testing::reference("server") else { return };
        for case in [
            "appops-guestbook-prod",
            "edge-default",
            "server-app-affinity",
            "server-app-config-map",
            "server-app-deployment-strategy",
            "server-app-service",
            "server-app-stateful-set",
        ] {
            let read = |file: &str| input::documents(&std::fs::read(folder.join(case).join(file)).unwrap()).unwrap();
            let ours: Vec<Value> =
                read("server.yaml").into_iter().flat_map(|server| rendered(server).unwrap()).collect();
            let mut expected = read("expected.yaml");
            expected.retain(|object| object["kind"] != "Namespace");
            assert_eq!(ours.len(), expected.len(), "{case}");
            for mut object in expected {
                if let Some(container) = object.pointer_mut("/spec/template/spec/containers/0") {
                    container.as_object_mut().unwrap().remove("volumeMounts");
                }
                assert!(ours.contains(&object), "{case}: no {object:#} in {:#}", json!(ours));
            }
        }
    }

    #[test]
    fn a_stateful_set_keeps_its_headless_service_beside_one_of_its_own_name() {
        let objects = rendered(json!({"name": "db", "workloadType": "StatefulSet", "image": "x", "mainContainer": {},
            "services": [{"ports": [{"port": 80}]}]}))
        .unwrap();
        let headless = objects.iter().find(|object| object["spec"]["clusterIP"] == "None").unwrap();
        assert_eq!(headless["metadata"]["name"], "db-headless");
        assert_eq!(objects.last().unwrap()["spec"]["serviceName"], "db-headless");
    }

    #[test]
    fn a_range_sets_request_and_limit_and_must_not_be_inverted() {
        let resources = |text: &str| {
            let server = json!({"image": "x", "mainContainer": {}, "schedulingStrategy": {"resource": text}});
            rendered(server).map(|objects| objects[0]["spec"]["template"]["spec"]["containers"][0]["resources"].clone())
        };
        assert_eq!(
            resources("10m<cpu<1, memory=64Mi").unwrap(),
            json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "64Mi"}})
        );
        for bad in ["2<cpu<1", "cpu=lots", "gpu=1", "cpu"] {
            assert_eq!(resources(bad).unwrap_err().field, "schedulingStrategy.resource", "{bad}");
        }
    }
}
