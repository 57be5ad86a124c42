//! One request's memory and its share of the cores.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::budget::{Allowance, Budget};
use crate::cpu::{self, Lane, Share};
use crate::heap::Owner;

pub struct Account {
    pub memory: Allowance,
    owner: Owner,
    share: Mutex<Arc<Share>>,
}

impl Account {
    /// Without a grant: it has little memory but what it can borrow.
    pub fn new(budget: &Arc<Budget>, share: &Arc<Share>) -> Arc<Self> {
        let (memory, share) = (Allowance::new(budget), Mutex::new(Arc::clone(share)));
        Arc::new(Self { memory, owner: Owner::new(), share })
    }

    pub fn grant(&self, memory_bytes: usize, may_borrow: bool, share: &Arc<Share>) {
        self.memory.grant(memory_bytes, may_borrow);
        *self.share.lock() = Arc::clone(share);
    }

    pub fn share(&self) -> Arc<Share> {
        self.share.lock().clone()
    }

    /// What it has really allocated, reserved or not.
    pub fn allocated_bytes(&self) -> usize {
        self.owner.bytes()
    }

    /// Charges it with what this thread does from now on.
    pub fn adopt_thread(&self) {
        self.owner.adopt_thread();
        cpu::adopt_thread(self.share.lock().clone());
    }

    /// Has a task run only in its turns, and charges the account with what it allocates.
    pub fn govern<F: Future>(self: Arc<Self>, task: F) -> impl Future<Output = F::Output> {
        let lane = Lane::new(self.share.lock().clone());
        async move {
            let mut task = pin!(task);
            std::future::poll_fn(|context| {
                lane.poll(context, |context| self.owner.owning(|| task.as_mut().poll(context)))
            })
            .await
        }
    }
}
