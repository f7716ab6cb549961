//! One address record for each machine.

use anyhow::Result;
use quick_xml::escape::escape;

use super::aws::{Refused, Service};
use crate::autoscaler::config::Aws;

pub struct Zone {
    service: Service,
    id: String,
    name: String,
}

impl Zone {
    pub fn of(aws: &Aws) -> Option<Self> {
        let (id, name) = (aws.network.route53.clone(), aws.network.private_zone_name.clone());
        (!id.is_empty()).then(|| Self {
            service: Service::route53(aws),
            id,
            name,
        })
    }

    pub async fn add(&self, machine: &str, address: &str) -> Result<()> {
        self.change("UPSERT", machine, address).await
    }

    /// A record that has gone, or has been given another address, is not this machine's.
    pub async fn remove(&self, machine: &str, address: &str) -> Result<()> {
        match self.change("DELETE", machine, address).await {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &Refused| ["InvalidChangeBatch", "NoSuchHostedZone"].contains(&&*it.code)) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn change(&self, action: &str, machine: &str, address: &str) -> Result<()> {
        let (name, address) = (escape(format!("{machine}.{}", self.name)), escape(address));
        let body = format!(
            "<ChangeResourceRecordSetsRequest xmlns=\"https://route53.amazonaws.com/doc/2013-04-01/\"><ChangeBatch><Changes>\
             <Change><Action>{action}</Action><ResourceRecordSet><Name>{name}</Name><Type>A</Type><TTL>60</TTL>\
             <ResourceRecords><ResourceRecord><Value>{address}</Value></ResourceRecord></ResourceRecords>\
             </ResourceRecordSet></Change></Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
        );
        self.service
            .post(
                &format!("/2013-04-01/hostedzone/{}/rrset/", self.id),
                "application/xml",
                &body,
            )
            .await
            .map(drop)
    }
}
