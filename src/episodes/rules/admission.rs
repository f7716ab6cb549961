//! Which episodes may run side by side.

/// An episode that holds a place in the cluster.
#[derive(Clone, Copy, Debug)]
pub struct RunningEpisode {
    pub exclusive: bool,
    /// It has ended, and is being cleaned up.
    pub leaving: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    Now,
    /// Only clean-ups stand in the way.
    Soon,
    Refused(String),
}

pub fn admit(exclusive: bool, running_episodes: &[RunningEpisode], capacity: usize) -> Admission {
    let playing = running_episodes
        .iter()
        .filter(|running_episode| !running_episode.leaving)
        .count();
    if running_episodes
        .iter()
        .any(|running_episode| running_episode.exclusive && !running_episode.leaving)
    {
        Admission::Refused("another episode has the cluster to itself".to_owned())
    } else if exclusive && playing > 0 {
        Admission::Refused(format!(
            "this episode needs the cluster to itself, and {playing} others are running"
        ))
    } else if playing >= capacity {
        Admission::Refused(format!(
            "{playing} episodes are running, which is this server's capacity"
        ))
    } else if running_episodes.iter().any(|running_episode| running_episode.exclusive) {
        Admission::Soon
    } else {
        Admission::Now
    }
}

/// For an episode that is prepared ahead, beside so many others.
pub fn admit_prepared(cluster_is_taken: bool, prepared_count: usize, capacity: usize) -> Admission {
    if cluster_is_taken {
        Admission::Refused("another episode has the cluster to itself".to_owned())
    } else if prepared_count >= capacity {
        Admission::Refused(format!(
            "{prepared_count} prepared episodes are waiting, which is this server's capacity"
        ))
    } else {
        Admission::Now
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_node_episodes_clean_up_only_delays() {
        assert_eq!(
            admit(
                false,
                &[RunningEpisode {
                    exclusive: true,
                    leaving: true
                }],
                2
            ),
            Admission::Soon
        );
        assert_eq!(
            admit(
                true,
                &[RunningEpisode {
                    exclusive: false,
                    leaving: true
                }],
                2
            ),
            Admission::Now
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn an_exclusive_episode_never_has_company(arrivals: Vec<bool>) {
            let mut running_episodes = Vec::new();
            for exclusive in arrivals.iter().copied() {
                if admit(exclusive, &running_episodes, 3) == Admission::Now {
                    running_episodes.push(RunningEpisode { exclusive, leaving: false });
                }
            }
            prop_assert!(running_episodes.len() <= 3 && running_episodes.is_empty() == arrivals.is_empty());
            prop_assert!(running_episodes.len() == 1 || running_episodes.iter().all(|running_episode| !running_episode.exclusive));
        }
    }
}
