//! A decode step for several requests, which reads the weights once for all of them.

use burn::tensor::{Int, Tensor};
use ocellus_models::{Decoder, Party};
use ocellus_shaders::{Cursor, Device, DeviceError, Recording};

use super::Ticket;
use super::seat::Share;

/// A request, the edition of its cache, and how many tokens it has in the step.
type Member = (Ticket, u64, usize);

/// It is recorded once, and serves while its members stay the same.
pub struct JointStep {
    members: Vec<Member>,
    cursors: Tensor<2, Int>,
    own_cursors: Vec<Tensor<2, Int>>,
    rows: Option<Tensor<2>>,
    recording: Recording<Vec<Tensor<2>>>,
}

fn members(shares: &[(Ticket, Share)]) -> Vec<Member> {
    shares.iter().map(|(ticket, share)| (*ticket, share.edition, share.cursors.len())).collect()
}

fn cursors(shares: &[(Ticket, Share)]) -> Vec<Cursor> {
    shares.iter().flat_map(|(_, share)| &share.cursors).copied().collect()
}

impl JointStep {
    pub fn new(device: &Device, decoder: &Decoder, shares: &[(Ticket, Share)]) -> Self {
        let all = cursors(shares);
        Self {
            members: members(shares),
            cursors: Cursor::upload(device, &all),
            own_cursors: shares.iter().map(|(_, share)| Cursor::upload(device, &share.cursors)).collect(),
            rows: (decoder.row_width() > 0).then(|| device.empty([all.len(), decoder.row_width()])),
            recording: Recording::default(),
        }
    }

    pub fn serves(&self, shares: &[(Ticket, Share)]) -> bool {
        self.members == members(shares)
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.members.iter().any(|member| member.0 == ticket)
    }

    /// Queues the step, and returns each request's logits. They hold until the next run.
    pub fn run(
        &mut self,
        device: &Device,
        decoder: &Decoder,
        shares: &mut [(Ticket, Share)],
    ) -> Result<Vec<Tensor<2>>, DeviceError> {
        let Self { cursors: all, own_cursors, rows, recording, .. } = self;
        Cursor::write(device, &cursors(shares), all);
        for ((_, share), target) in shares.iter().zip(own_cursors.iter_mut()) {
            Cursor::write(device, &share.cursors, target);
        }
        if let Some(rows) = rows {
            device.write(shares.iter_mut().filter_map(|(_, share)| share.rows.take()).flatten().collect(), rows);
        }
        recording.run(device, |device| {
            let parties = shares.iter_mut().zip(own_cursors.iter());
            let mut parties: Vec<_> =
                parties.map(|((_, share), cursors)| Party { cursors, cache: &mut share.cache }).collect();
            decoder.joint_step(device, all, rows.as_ref(), &mut parties)
        })
    }
}
