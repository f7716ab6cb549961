//! Sends requests on a schedule, and waits for no answer before the next.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

/// `next` gives the time of the request after the one at a given time, or `None` after the last.
pub async fn send<F: Future<Output = ()>>(next: impl Fn(Duration) -> Option<Duration>, request: impl Fn() -> F) {
    let began = Instant::now();
    let due = stream::unfold(Some(Duration::ZERO), |at| {
        let next = &next;
        async move {
            sleep_until(began + at?).await;
            // What a stalled server has missed is not sent in a burst.
            Some(((), next(at?.max(began.elapsed().saturating_sub(MAX_LAG)))))
        }
    });
    due.for_each_concurrent(None, |()| request()).await;
}

const MAX_LAG: Duration = Duration::from_millis(100);

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test]
    async fn requests_go_on_while_none_is_answered() {
        let (sent, enough) = (AtomicU32::new(0), tokio::sync::Notify::new());
        let hanging = || async {
            if sent.fetch_add(1, Ordering::Relaxed) == 20 {
                enough.notify_one();
            }
            std::future::pending().await
        };
        let sending = send(|at| Some(at + Duration::from_millis(1)), hanging);
        let counted = tokio::time::timeout(Duration::from_secs(60), enough.notified());
        tokio::select! { () = sending => panic!("it stopped"), counted = counted => counted.unwrap() }
    }
}
