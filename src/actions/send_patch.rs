//! Sends a patch, and tells whose fault a 500 is. The API server gives one for a failing etcd and for a malformed patch.

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::Error;
use crate::cluster;

/// The patch is to blame if a dry run of it fails in the same way while a dry run of an empty patch does not.
pub async fn run(
    api: &Api<DynamicObject>,
    name: &str,
    params: &PatchParams,
    patch: &Patch<Value>,
) -> Result<DynamicObject, Error> {
    let error = match api.patch(name, params, patch).await {
        Err(error) if cluster::refusal_code(&error) == Some(500) => error,
        outcome => return Ok(outcome?),
    };
    let again = api.patch(name, &params.clone().dry_run(), patch).await.err();
    let empty = api
        .patch(name, &PatchParams::default().dry_run(), &Patch::Merge(json!({})))
        .await
        .err();
    let fails_again = again.is_some_and(|again| cluster::refusal_code(&again) == Some(500));
    let cluster_works = empty.is_none_or(|empty| matches!(Error::from(empty), Error::Refused(_)));
    Err(if fails_again && cluster_works {
        Error::Refused(cluster::explain(&error))
    } else {
        error.into()
    })
}

#[cfg(test)]
mod tests {
    use http::{Request, Response};
    use kube::{Client, client::Body};

    use super::*;
    use crate::objects::kinds;

    /// `statuses` answer the patch itself, a dry run of it, and a dry run of an empty patch.
    async fn is_refused(statuses: [u16; 3]) -> bool {
        let service = tower::service_fn(move |request: Request<Body>| async move {
            let is_dry = request.uri().to_string().contains("dryRun");
            let is_empty = request.into_body().collect_bytes().await.unwrap() == "{}";
            let code = statuses[usize::from(is_dry) + usize::from(is_empty)];
            let body = json!({"metadata": {}, "status": "Failure", "code": code, "message": "no"});
            Response::builder()
                .status(code)
                .body(Body::from(body.to_string().into_bytes()))
        });
        let api = cluster::dynamic(&Client::new(service, "shop"), kinds::DEPLOYMENT, "shop");
        let sent = run(&api, "web", &PatchParams::default(), &Patch::Merge(json!({"spec": {}}))).await;
        matches!(sent.unwrap_err(), Error::Refused(_))
    }

    #[tokio::test]
    async fn only_a_failure_that_the_patch_causes_counts_against_the_agent() {
        for (statuses, refused) in [
            ([422, 422, 200], true),
            ([500, 500, 200], true),
            ([500, 500, 404], true),
            ([500, 200, 200], false),
            ([500, 500, 500], false),
            ([429, 429, 429], false),
            ([503, 503, 503], false),
        ] {
            assert_eq!(is_refused(statuses).await, refused, "{statuses:?}");
        }
    }
}
