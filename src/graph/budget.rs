//! Limits on a graph while it is built, which stop it before the memory or the time is spent.
//!
//! Graphs are built with ordinary arithmetic, which has no room for an error. So passing a limit unwinds to
//! [`Builder::within_limits`], without a panic's message.

use super::{Builder, Op, ScanId};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The most elements that one array may have.
pub const MAX_ELEMENTS: f64 = 1e8;
const MAX_NODES: f64 = 5e5;
const MAX_CONSTANT_ELEMENTS: f64 = 1e9;
const MAX_OPERATIONS: f64 = 1e11;
/// A gradient may take this many times each limit, so that a model near them still has one.
const GRADIENT_ALLOWANCE: f64 = 8.0;
/// Making an array can hold its indices, their table, its values and a copy at once.
const WORKING_COPIES: usize = 4;
/// Fewer are taken to fit, without asking.
const FEW_NUMBERS: usize = 1 << 18;

/// Says which limit was passed.
struct Excess(String);

#[derive(Default)]
pub(super) struct Budget {
    /// How many times each limit may be taken. None for the small graphs that are built outside a model's compilation.
    allowance: Cell<Option<f64>>,
    constant_elements: Cell<f64>,
    operations: Cell<f64>,
    /// The operations in one step of each scan, in the order opened.
    step_operations: RefCell<Vec<f64>>,
}

/// Whether an array of this size is allowed, and there is memory to make it.
pub fn check_size(elements: f64) -> Result<(), String> {
    check_limit(elements, MAX_ELEMENTS).and_then(|()| check_memory(elements as usize))
}

fn check_limit(elements: f64, limit: f64) -> Result<(), String> {
    if elements > limit {
        Err(format!("this needs an array of {elements:e} elements, and the limit is {limit:e}"))
    } else {
        Ok(())
    }
}

/// Whether this many more numbers fit. A failed allocation ends the process, but a failed reservation does not.
pub fn has_room(numbers: usize) -> bool {
    let mut room = Vec::<f64>::new();
    let fits = numbers < FEW_NUMBERS || room.try_reserve_exact(numbers).is_ok();
    std::hint::black_box(room);
    fits
}

fn check_memory(elements: usize) -> Result<(), String> {
    let fits = has_room(WORKING_COPIES * elements);
    fits.then_some(()).ok_or_else(|| format!("there is not enough memory left for an array of {elements} elements"))
}

impl Budget {
    fn enforce(&self, check: impl FnOnce(f64) -> Result<(), String>) {
        if let Some(Err(message)) = self.allowance.get().map(check) {
            resume_unwind(Box::new(Excess(message)));
        }
    }

    fn cap(&self, used: f64, limit: f64, what: &str) {
        self.enforce(|allowance| match limit * allowance {
            limit if used > limit => Err(format!("the model is too large: by here it has more than {limit:e} {what}")),
            _ => Ok(()),
        });
    }

    pub fn open_scan(&self) -> ScanId {
        self.step_operations.borrow_mut().push(0.0);
        ScanId(self.step_operations.borrow().len() as u32 - 1)
    }

    pub fn count_nodes(&self, nodes: usize) {
        self.cap(
            nodes as f64,
            MAX_NODES,
            "distinct operations once its functions and sums are written out; use vectors in their place",
        );
    }

    pub fn count_constant(&self, len: usize) {
        self.constant_elements.set(self.constant_elements.get() + len as f64);
        self.cap(
            self.constant_elements.get(),
            MAX_CONSTANT_ELEMENTS,
            "numbers in its data and in what is computed from data alone",
        );
    }

    /// Counts the operations of a node. Those inside a scan reach the total when the outermost scan closes.
    pub fn count_work(&self, op: &Op, len: usize, owner: Option<ScanId>) {
        let operations = match *op {
            Op::Point => 0.0,
            Op::Scan { scan, steps, .. } => steps as f64 * self.step_operations.borrow()[scan.0 as usize].max(1.0),
            _ => len as f64 * op.work_per_element(len) as f64,
        };
        match owner {
            Some(scan) => self.step_operations.borrow_mut()[scan.0 as usize] += operations,
            None => self.operations.set(self.operations.get() + operations),
        }
        self.cap(self.operations.get(), MAX_OPERATIONS, "arithmetic operations in one evaluation");
    }

    pub fn allow_len(&self, len: usize) {
        self.enforce(|allowance| check_limit(len as f64, MAX_ELEMENTS * allowance));
    }

    /// For an array whose values are about to be computed.
    pub fn allow_values(&self, len: usize) {
        self.allow_len(len);
        self.enforce(|_| check_memory(len));
    }
}

impl Builder {
    /// Runs `build`, or says which limit it passed. After that the graph is unfinished, and of no use.
    pub fn within_limits<T>(&self, build: impl FnOnce() -> T) -> Result<T, String> {
        self.budget.allowance.set(Some(1.0));
        let outcome = catch_unwind(AssertUnwindSafe(build));
        self.budget.allowance.set(None);
        outcome.map_err(|cause| cause.downcast::<Excess>().unwrap_or_else(|panic| resume_unwind(panic)).0)
    }

    /// Widens the limits for the rest of [`Self::within_limits`].
    pub fn allow_gradient(&self) {
        self.budget.allowance.set(self.budget.allowance.get().map(|_| GRADIENT_ALLOWANCE));
    }
}
