//! Which episodes may run side by side.

/// An episode that holds a place in the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Tenant {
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

pub fn admit(exclusive: bool, tenants: &[Tenant], capacity: usize) -> Admission {
    let playing = tenants.iter().filter(|tenant| !tenant.leaving).count();
    if tenants.iter().any(|tenant| tenant.exclusive && !tenant.leaving) {
        Admission::Refused("another episode has the cluster to itself".to_owned())
    } else if exclusive && playing > 0 {
        Admission::Refused(format!("this episode needs the cluster to itself, and {playing} others are running"))
    } else if playing >= capacity {
        Admission::Refused(format!("{playing} episodes are running, which is this server's capacity"))
    } else if tenants.iter().any(|tenant| tenant.exclusive) {
        Admission::Soon
    } else {
        Admission::Now
    }
}

/// For an episode that is prepared ahead, beside so many others.
pub fn admit_spare(cluster_is_taken: bool, spares: usize, capacity: usize) -> Admission {
    if cluster_is_taken {
        Admission::Refused("another episode has the cluster to itself".to_owned())
    } else if spares >= capacity {
        Admission::Refused(format!("{spares} prepared episodes are waiting, which is this server's capacity"))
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
        assert_eq!(admit(false, &[Tenant { exclusive: true, leaving: true }], 2), Admission::Soon);
        assert_eq!(admit(true, &[Tenant { exclusive: false, leaving: true }], 2), Admission::Now);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn an_exclusive_episode_never_has_company(arrivals: Vec<bool>) {
            let mut tenants = Vec::new();
            for exclusive in arrivals.iter().copied() {
                if admit(exclusive, &tenants, 3) == Admission::Now {
                    tenants.push(Tenant { exclusive, leaving: false });
                }
            }
            prop_assert!(tenants.len() <= 3 && tenants.is_empty() == arrivals.is_empty());
            prop_assert!(tenants.len() == 1 || tenants.iter().all(|tenant| !tenant.exclusive));
        }
    }
}
