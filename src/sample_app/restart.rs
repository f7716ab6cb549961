//! `/restart`: the program starts anew inside its container, so that a pod can serve another episode.

use std::{env, os::unix::process::CommandExt, process::Command, time::Duration};

use axum::routing::{MethodRouter, get};
use tracing::error;

/// Time for the answer to leave.
const GRACE: Duration = Duration::from_millis(20);
/// The kubelet copies so many lines of a crashed container's log into the pod's status. None may be of an earlier run.
const TERMINATION_MESSAGE_LINES: usize = 80;

/// Both methods answer with an id of this run of the program.
pub fn route() -> MethodRouter {
    let run = fastrand::u64(..);
    get(async move || run.to_string()).post(async move || {
        tokio::spawn(async {
            tokio::time::sleep(GRACE).await;
            print!("{}", "\n".repeat(TERMINATION_MESSAGE_LINES));
            let failure = env::current_exe().map(|program| Command::new(program).args(env::args_os().skip(1)).exec());
            error!("cannot restart: {failure:?}");
        });
        run.to_string()
    })
}
