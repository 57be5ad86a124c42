//! A compute node's memory and cores, shared out as the control node has granted its own.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use threescore_resources::Account;
use threescore_resources::budget::Budget;
use threescore_resources::cpu::Share;

use super::protocol::Grant;

/// Past this many workload groups, those with nothing running are forgotten.
const SHARES_KEPT_MAX: usize = 1024;

pub struct Grants {
    budget: Arc<Budget>,
    promised_bytes: Mutex<usize>,
    shares: Mutex<HashMap<usize, Arc<Share>>>,
    requests: Mutex<HashMap<(usize, i64), Weak<Admission>>>,
}

/// Its memory is promised for as long as it lives.
pub struct Admission {
    pub account: Arc<Account>,
    grants: Arc<Grants>,
    bytes: usize,
}

impl Grants {
    pub fn new(budget: Arc<Budget>) -> Arc<Self> {
        let (promised_bytes, shares, requests) = Default::default();
        Arc::new(Self { budget, promised_bytes, shares, requests })
    }

    pub fn admit(self: &Arc<Self>, grant: &Grant) -> Arc<Admission> {
        let mut requests = self.requests.lock();
        requests.retain(|_, admission| admission.strong_count() > 0);
        if let Some(admission) = requests.get(&grant.request).and_then(Weak::upgrade) {
            return admission;
        }
        let share = self.share_of(grant);
        let bytes = (grant.memory_share * self.budget.total_bytes as f64) as usize;
        let account = Account::new(&self.budget, &share);
        account.grant(bytes, grant.may_borrow, &share);
        self.promise(|promised| promised + bytes);
        let admission = Arc::new(Admission { account, grants: Arc::clone(self), bytes });
        requests.insert(grant.request, Arc::downgrade(&admission));
        admission
    }

    fn share_of(&self, grant: &Grant) -> Arc<Share> {
        let mut shares = self.shares.lock();
        if shares.len() > SHARES_KEPT_MAX {
            shares.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let share = shares.entry(grant.group).or_insert_with(|| Share::new(grant.weight));
        share.set_weight(grant.weight);
        Arc::clone(share)
    }

    fn promise(&self, change: impl FnOnce(usize) -> usize) {
        let mut promised = self.promised_bytes.lock();
        *promised = change(*promised);
        self.budget.set_promised(*promised);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.grants.promise(|promised| promised - self.bytes);
    }
}
