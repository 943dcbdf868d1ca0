//! Bad indices and values, which a kernel finds after its call has returned.
//!
//! Each thread has a record in mapped host memory. A kernel writes to it only when something is
//! wrong, and the host looks at it whenever it has waited for the stream anyway.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::{mem, ptr, slice, str};

use parking_lot::Mutex;

use super::driver::{Mapped, Stream};
use super::launch::{Call, Field, Shape};
use crate::error::Result;
use crate::kernels::{Demand, Explain, Negatives};

/// The `Fault` of `faults.cuh`.
#[repr(C)]
struct Fault {
    is_set: u64,
    index: i64,
    dim: u64,
    op: u64,
    op_len: u64,
    explain: u64,
    counts_from_end: u64,
    rank: u64,
    sizes: [u64; 64],
}

/// The place of one [`Fault`].
#[derive(Clone, Copy)]
struct Record(Mapped);

impl Record {
    /// Turns a fault into an error, and clears it.
    ///
    /// # Safety
    /// Every kernel that was given this record has finished, and no other thread has it.
    unsafe fn take(self) -> Result<()> {
        // SAFETY: the caller's promise. The memory starts as zeros, and is never freed.
        let fault = unsafe { &mut *ptr::with_exposed_provenance_mut::<Fault>(self.0.host) };
        if mem::take(&mut fault.is_set) == 0 {
            return Ok(());
        }
        // SAFETY: one thread of a kernel copied both words from a `Watch`, whose name is static.
        let op = unsafe {
            let start = ptr::with_exposed_provenance(fault.op as usize);
            str::from_utf8_unchecked(slice::from_raw_parts(start, fault.op_len as usize))
        };
        // SAFETY: likewise, the address of the `Watch`'s function.
        let explain = unsafe {
            mem::transmute::<*const (), Explain>(ptr::with_exposed_provenance(
                fault.explain as usize,
            ))
        };
        let shape = &fault.sizes.map(|size| size as usize)[..fault.rank as usize];
        Err(explain(fault.index, fault.dim as usize, shape).blame(op))
    }
}

/// The records of one GPU that no thread holds.
#[derive(Default)]
pub struct Faults(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    clean: Vec<Record>,
    /// Left by threads that have ended, whose kernels may still be queued.
    orphans: Vec<Record>,
}

/// A thread's hold on a record.
struct Lease {
    record: Record,
    pool: Arc<Mutex<Pool>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.lock().orphans.push(self.record);
    }
}

thread_local! {
    /// One for each GPU on which this thread has checked an index.
    static LEASES: RefCell<Vec<Rc<Lease>>> = const { RefCell::new(Vec::new()) };
}

/// What a kernel needs to check indices into `shape`. It must outlive the launch.
pub struct Watch<'a> {
    lease: Rc<Lease>,
    demand: Demand,
    negatives: Negatives,
    shape: &'a [usize],
}

impl Field for &Watch<'_> {
    fn add_to(self, call: &mut Call) {
        call.field(self.lease.record.0.device);
        let Demand { op, explain } = self.demand;
        call.field(op.as_ptr().expose_provenance()).field(op.len());
        call.field((explain as *const ()).expose_provenance());
        call.field(self.negatives == Negatives::FromEnd).field(Shape(self.shape));
    }
}

impl Faults {
    pub fn watch<'a>(
        &self,
        stream: &Stream,
        op: &'static str,
        negatives: Negatives,
        shape: &'a [usize],
    ) -> Result<Watch<'a>> {
        let explain: Explain = match negatives {
            Negatives::Refused => {
                |index, dim, shape| Negatives::Refused.out_of_range(index, dim, shape)
            }
            Negatives::FromEnd => {
                |index, dim, shape| Negatives::FromEnd.out_of_range(index, dim, shape)
            }
        };
        Ok(Watch { negatives, ..self.watch_values(stream, Demand { op, explain }, shape)? })
    }

    /// For a kernel that calls `report` itself.
    pub fn watch_values<'a>(
        &self,
        stream: &Stream,
        demand: Demand,
        shape: &'a [usize],
    ) -> Result<Watch<'a>> {
        let lease = self.own_lease().map_or_else(|| self.new_lease(stream), Ok)?;
        Ok(Watch { lease, demand, negatives: Negatives::Refused, shape })
    }

    /// Waits for the stream, and reports this thread's fault, or else that of an ended thread.
    pub fn wait_and_report(&self, stream: &Stream) -> Result<()> {
        // Taken first, so that the wait covers all of their kernels.
        let mut orphans = mem::take(&mut self.0.lock().orphans);
        let mut outcome = stream.wait().and_then(|()| {
            // SAFETY: only this thread's kernels have its record, and they have finished.
            self.own_lease().map_or(Ok(()), |lease| unsafe { lease.record.take() })
        });
        if !orphans.is_empty() {
            let mut pool = self.0.lock();
            while outcome.is_ok()
                && let Some(record) = orphans.pop()
            {
                // SAFETY: its kernels have finished, and we took it out of the pool.
                outcome = unsafe { record.take() };
                pool.clean.push(record);
            }
            pool.orphans.append(&mut orphans);
        }
        outcome
    }

    fn own_lease(&self) -> Option<Rc<Lease>> {
        let is_ours = |lease: &&Rc<Lease>| Arc::ptr_eq(&lease.pool, &self.0);
        LEASES.try_with(|leases| leases.borrow().iter().find(is_ours).cloned()).ok()?
    }

    #[cold]
    fn new_lease(&self, stream: &Stream) -> Result<Rc<Lease>> {
        let spare = self.0.lock().clean.pop();
        let allocate = || stream.allocate_mapped(size_of::<Fault>()).map(Record);
        let lease =
            Rc::new(Lease { record: spare.map_or_else(allocate, Ok)?, pool: self.0.clone() });
        // A thread that is already ending cannot keep it, so it is orphaned with its `Watch`.
        _ = LEASES.try_with(|leases| leases.borrow_mut().push(lease.clone()));
        Ok(lease)
    }
}
