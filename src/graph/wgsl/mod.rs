//! The GPU lowering: a WGSL function `density()` over the point and a buffer of constants.
//!
//! The text holds only numbers and generated names, never a user's words, and its size does not
//! depend on the number of rows. It calls the helpers in `shaders/gpu`.

mod factor;

use super::plan::{Loop, Plan, Stage, Write};
use super::{Binary, Graph, Id, Index, Op, Reduction, Unary};
use std::collections::{BTreeSet, HashMap};

/// A solo lane keeps arrays up to this long in registers or local memory.
const PRIVATE_WORDS: usize = 256;
/// In a team, every lane does the whole of a sum this short, which costs less than sharing it.
const UNSHARED_SUM: usize = 16;
/// A row of a constant matrix up to this long is multiplied without a loop.
const UNROLLED_ROW: usize = 64;
/// Sums longer than this are taken in blocks, which bounds the rounding error.
const SUM_BLOCK: usize = 256;

/// How lanes share the work of one point.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub dimension: usize,
    /// Lanes to a point: 1, or a whole workgroup.
    pub team: usize,
    /// Workgroup memory that a team may use.
    pub shared_words: usize,
}

/// A graph lowered for one [`Layout`].
pub struct Density {
    /// Defines `set_point(i, x)`, `get_point(i)`, `density() -> Values` with a field for each output, and
    /// `get_gradient(i)`.
    pub source: String,
    pub data: Vec<u32>,
    /// Words of `scratch` that each chain needs.
    pub scratch_words: usize,
    /// Loop iterations that one lane makes in one call.
    pub iterations: usize,
}

struct Writer<'a> {
    graph: &'a Graph,
    layout: Layout,
    stored: BTreeSet<Id>,
    declarations: String,
    /// Each array's offset in `scratch`, or None if it has a variable of its own.
    arrays: HashMap<Option<Id>, Option<usize>>,
    fast_words: usize,
    scratch_words: usize,
    data: Vec<u32>,
    tables: HashMap<(Id, bool), usize>,
    /// The matrices in columns of four, so that one and its transpose share their loads.
    quads: HashMap<Vec<u32>, usize>,
    in_loop: BTreeSet<Id>,
}

impl Density {
    /// Lowers scalar outputs, each with the name of its field, and perhaps a gradient.
    pub fn new(graph: &Graph, outputs: &[(&str, Id)], gradient: Option<Id>, layout: Layout) -> Self {
        let roots: Vec<Id> = outputs.iter().map(|output| output.1).collect();
        let plan = Plan::new(graph, &[&roots[..], gradient.as_slice()].concat(), layout.team > 1);
        let mut writer = Writer {
            graph,
            layout,
            stored: plan.stored,
            declarations: String::new(),
            arrays: HashMap::new(),
            fast_words: 0,
            scratch_words: 0,
            data: vec![0; 4],
            tables: HashMap::new(),
            quads: HashMap::new(),
            in_loop: BTreeSet::new(),
        };
        let (set, get) = (writer.store(None, "i", "x"), writer.element(None, "i"));
        let (body, iterations) = writer.stages(&plan.stages);
        let variables: String =
            writer.stored.iter().filter(|&&id| graph.len(id) == 1).map(|id| format!("var n{}: f32;\n", id.0)).collect();
        let fields: String = outputs.iter().map(|(name, _)| format!("{name}: f32, ")).collect();
        let results: String = roots.iter().map(|&root| writer.operand(root) + ", ").collect();
        // A scalar is local to `density`.
        let (keep, slope) = match gradient {
            Some(id) if graph.len(id) == 1 => (format!("lone_slope = {};\n", writer.operand(id)), "lone_slope".into()),
            _ => (String::new(), gradient.map_or("0.0".into(), |id| writer.element(Some(id), "i"))),
        };
        let source = format!("{}var<private> lone_slope: f32;\nfn get_gradient(i: u32) -> f32 {{ return {slope}; }}\nstruct Values {{ {fields}}}\nfn set_point(i: u32, x: f32) {{ {set} }}\nfn get_point(i: u32) -> f32 {{ return {get}; }}
fn density() -> Values {{\n{variables}{body}{keep}return Values({results});\n}}\n",
            writer.declarations
        );
        writer.data.resize(writer.data.len().next_multiple_of(4), 0);
        Self { source, data: writer.data, scratch_words: writer.scratch_words, iterations }
    }
}

/// WGSL does not promise infinities, so the largest finite numbers stand in for them.
fn finite(value: f64) -> f32 {
    (value as f32).clamp(-3e38, 3e38)
}

/// Opaque to the compiler's constant evaluator, which rejects expressions that overflow.
fn literal(value: f64) -> String {
    if value.is_nan() { "not_a_number()".into() } else { format!("number({:?}f)", finite(value)) }
}

impl Writer<'_> {
    /// The start of a constant in `data`, as floats or as integers.
    fn table(&mut self, id: Id, integers: bool) -> usize {
        let (values, data) = (self.graph.table(id), &mut self.data);
        *self.tables.entry((id, integers)).or_insert_with(|| {
            data.extend(values.iter().map(|&value| if integers { value as u32 } else { finite(value).to_bits() }));
            data.len() - values.len()
        })
    }

    /// An array's variable or its offset in `scratch`. None stands for the point.
    fn array(&mut self, id: Option<Id>) -> Result<String, usize> {
        let name = id.map_or("point".into(), |id| format!("n{}", id.0));
        if !self.arrays.contains_key(&id) {
            let len = id.map_or(self.layout.dimension, |id| self.graph.len(id));
            let (space, room) = if self.layout.team == 1 {
                ("private", PRIVATE_WORDS)
            } else {
                ("workgroup", self.layout.shared_words)
            };
            // Each workgroup variable is padded to 16 bytes.
            let fits = self.fast_words + len.next_multiple_of(4) <= room;
            self.arrays.insert(id, (!fits).then_some(self.scratch_words));
            if fits {
                self.fast_words += len.next_multiple_of(4);
                self.declarations += &format!("var<{space}> {name}: array<f32, {len}>;\n");
            } else {
                self.scratch_words += len;
            }
        }
        self.arrays[&id].map_or(Ok(name), Err)
    }

    /// Element `index` of a constant, a scalar, a stored array or (for None) the point.
    fn element(&mut self, id: Option<Id>, index: &str) -> String {
        let id = id.filter(|&id| *self.graph.op(id) != Op::Point);
        match id.map(|id| (id, self.graph.constant(id))) {
            Some((_, Some(&[value]))) => literal(value),
            Some((id, Some(_))) => format!("bitcast<f32>(data[{}u + {index}])", self.table(id, false)),
            Some((id, None)) if self.graph.len(id) == 1 => format!("n{}", id.0),
            _ => match self.array(id) {
                Ok(name) => format!("{name}[{index}]"),
                Err(at) => format!("bitcast<f32>(memory[scratch({at}u + {index})])"),
            },
        }
    }

    fn store(&mut self, id: Option<Id>, index: &str, value: &str) -> String {
        match id {
            Some(id) if self.graph.len(id) == 1 => format!("n{} = {value};", id.0),
            _ => match self.array(id) {
                Ok(name) => format!("{name}[{index}] = {value};"),
                Err(at) => format!("memory[scratch({at}u + {index})] = bitcast<u32>({value});"),
            },
        }
    }

    /// The current element of a node.
    fn operand(&mut self, id: Id) -> String {
        if self.in_loop.contains(&id) { format!("e{}", id.0) } else { self.element(Some(id), "i") }
    }

    /// The code, and the loop iterations that it makes.
    fn stages(&mut self, stages: &[Stage]) -> (String, usize) {
        let (mut code, mut iterations) = (String::new(), 0usize);
        for stage in stages {
            let (more, count) = match stage {
                Stage::Scalar(id) => (self.define(*id, &format!("n{}", id.0), "0u"), 0),
                Stage::Loop(fused) => self.fused_loop(fused),
                Stage::Factor(id) => self.factorisation(*id),
                Stage::Repeat { scan, steps, body } => {
                    let (body, count) = self.stages(body);
                    let step = format!("step{}", scan.0);
                    (
                        format!("for (var {step} = 0u; {step} < {steps}u; {step}++) {{\n{body}}}\n"),
                        steps.saturating_mul(count + 1) + 1,
                    )
                }
            };
            code += &more;
            iterations = iterations.saturating_add(count);
        }
        (code, iterations)
    }

    fn fused_loop(&mut self, Loop { len, body, sinks }: &Loop) -> (String, usize) {
        let stores = sinks.iter().any(|sink| self.graph.len(sink.into) > 1);
        let shared = self.layout.team > 1 && *len > 1 && (stores || *len > UNSHARED_SUM);
        let lanes = if shared { self.layout.team } else { 1 };
        let blocked = len.div_ceil(lanes) > SUM_BLOCK;
        let (mut before, mut inside, mut after) = (String::new(), String::new(), String::new());
        let (mut block_start, mut block_end) = (String::new(), String::new());
        let (mut per_element, mut around) = (1, 0);
        for &id in body {
            inside += &self.define(id, &format!("e{}", id.0), "i");
            self.in_loop.insert(id);
            if let Op::Product { left, inner, columns, .. } = *self.graph.op(id) {
                per_element += if self.is_unrolled(left, inner, columns) { 0 } else { inner + 1 };
            }
            if let Op::Scatter { of, .. } = *self.graph.op(id) {
                per_element += 2 * self.graph.len(of).div_ceil(*len) + 1;
            }
        }
        for sink in sinks {
            let (value, total) = (self.operand(sink.value), format!("n{}", sink.into.0));
            let index = match sink.how {
                Write::At(at) => format!("{at}u + i"),
                Write::AtStep(scan) => format!("step{} * {len}u + i", scan.0),
                Write::Scatter(table) => {
                    let (place, count) = (format!("data[{}u + i]", self.table(table, true)), self.graph.len(sink.into));
                    let sum = format!("{} + {value}", self.element(Some(sink.into), &place));
                    before += &format!(
                        "for (var i = 0u; i < {count}u; i++) {{ {} }}\n",
                        self.store(Some(sink.into), "i", "0.0")
                    );
                    inside += &(self.store(Some(sink.into), &place, &sum) + "\n");
                    around += count;
                    continue;
                }
                Write::Weigh(matrix) => {
                    let (values, count) = (self.graph.table(matrix), self.graph.len(sink.into));
                    for (quad, at) in
                        self.quads(*len, count, |row, column| values[column * len + row]).into_iter().enumerate()
                    {
                        before += &format!("var {total}_{quad} = vec4f();\n");
                        inside += &format!("{total}_{quad} += {value} * quads[{at}u + i];\n");
                        if shared {
                            after += &format!("{total}_{quad} = team_sums({total}_{quad});\n");
                            around += 64;
                        }
                        let stores = (4 * quad..count.min(4 * quad + 4)).map(|k| {
                            self.store(Some(sink.into), &format!("{k}u"), &format!("{total}_{quad}[{}]", k % 4))
                        });
                        after += &format!("if lane == 0u {{ {} }}\n", stores.collect::<String>());
                    }
                    continue;
                }
                Write::Reduce(reduction) => {
                    before += &format!("{total} = {};\n", literal(reduction.start()));
                    inside += &match reduction {
                        Reduction::Sum if blocked => {
                            block_start += &format!("var {total}_part = 0.0;\n");
                            block_end += &format!("{total} += {total}_part;\n");
                            format!("{total}_part += {value};\n")
                        }
                        Reduction::Sum => format!("{total} += {value};\n"),
                        Reduction::Max => format!("{total} = max({total}, {value});\n"),
                    };
                    if shared {
                        after += &format!("{total} = team_reduce({total}, {});\n", reduction == Reduction::Max);
                    }
                    continue;
                }
            };
            let one_lane = if *len == 1 && self.graph.len(sink.into) > 1 { "if lane == 0u " } else { "" };
            inside += &format!("{one_lane}{{ {} }}\n", self.store(Some(sink.into), &index, &value));
        }
        self.in_loop.clear();

        let first = if shared { "lane" } else { "0u" };
        let span = SUM_BLOCK * lanes;
        let looped = match len {
            1 => format!("{{\nlet i = 0u;\n{inside}}}\n"),
            _ if blocked => format!(
                "for (var block = 0u; block < {len}u; block += {span}u) {{\n{block_start}let end = min(block + {span}u, {len}u);
for (var i = block + {first}; i < end; i += {lanes}u) {{\n{inside}}}\n{block_end}}}\n"
            ),
            _ => format!("for (var i = {first}; i < {len}u; i += {lanes}u) {{\n{inside}}}\n"),
        };
        // No lane may overwrite an array that another still reads, nor read one that another still writes.
        let barrier = if stores { "team_barrier();\n" } else { "" };
        let iterations = around
            + len.div_ceil(lanes) * per_element
            + 2 * len.div_ceil(span)
            + if shared { 64 * sinks.len() } else { 0 };
        (format!("{barrier}{before}{looped}{after}{barrier}"), iterations)
    }

    /// Declares `name` as element `i` of a node.
    fn define(&mut self, id: Id, name: &str, i: &str) -> String {
        let value = match *self.graph.op(id) {
            Op::Constant => self.element(Some(id), i),
            Op::Affine { of, scale, shift } => {
                let mut value = self.operand(of);
                for (sign, part, identity) in [('*', scale, 1.0), ('+', shift, 0.0)] {
                    if self.graph.table(part) != [identity] {
                        value += &format!(" {sign} {}", self.element(Some(part), i));
                    }
                }
                value
            }
            Op::Unary(op, a) => format!("{}({})", unary(op), self.operand(a)),
            Op::Binary(op, a, b) => binary(op, &self.operand(a), &self.operand(b)),
            Op::Select { condition, yes, no } => {
                format!("select({}, {}, {} != 0.0)", self.operand(no), self.operand(yes), self.operand(condition))
            }
            Op::Gather { from, index } => {
                let index = match index {
                    Index::Strided { start, stride } => format!("{start}u + {i} * {stride}u"),
                    Index::Table(table) => format!("data[{}u + {i}]", self.table(table, true)),
                    Index::Stepped { scan, starts, stride } => {
                        format!("data[{}u + step{}] + {i} * {stride}u", self.table(starts, true), scan.0)
                    }
                };
                self.element(Some(from), &index)
            }
            Op::Step { scan, table } => self.element(Some(table), &format!("step{}", scan.0)),
            Op::Product { left, right, inner, columns } if self.is_unrolled(left, inner, columns) => {
                self.unrolled_row(left, right, inner)
            }
            Op::Product { left, right, inner, columns } => {
                let a = self.element(Some(left), &format!("i / {columns}u * {inner}u + k"));
                let b = self.element(Some(right), &format!("k * {columns}u + i % {columns}u"));
                return format!("var {name} = 0.0;\nfor (var k = 0u; k < {inner}u; k++) {{ {name} += {a} * {b}; }}\n");
            }
            Op::Scatter { of, table } => {
                // The sources are sorted by their sum here, so that each sum has one writer and one order.
                let targets = self.graph.table(table);
                let mut sources: Vec<u32> = (0..targets.len() as u32).collect();
                sources.sort_by_key(|&source| targets[source as usize] as u32);
                let (starts, listed) = (self.data.len(), self.data.len() + self.graph.len(id) + 1);
                let start = |sum: usize| {
                    (listed + sources.partition_point(|&source| (targets[source as usize] as usize) < sum)) as u32
                };
                self.data.extend((0..=self.graph.len(id)).map(start).chain(sources.iter().copied()));
                let term = self.element(Some(of), "data[k]");
                return format!(
                    "var {name} = 0.0;\nfor (var k = data[{starts}u + i]; k < data[{starts}u + i + 1u]; k++) {{ {name} += {term}; }}\n"
                );
            }
            Op::Lookup { table, at } => {
                let place = format!("min(u32(max({}, 0.0)), {}u)", self.operand(at), self.graph.len(table) - 1);
                self.element(Some(table), &place)
            }
            Op::Steered { value, .. } => self.operand(value),
            Op::Point | Op::Concat(_) | Op::Reduce(..) | Op::Carry(_) | Op::Scan { .. } => {
                unreachable!("sinks fill these")
            }
            Op::Cholesky(_) | Op::CholeskySlope { .. } => unreachable!("these have stages of their own"),
        };
        format!("let {name} = {value};\n")
    }

    fn is_unrolled(&self, left: Id, inner: usize, columns: usize) -> bool {
        columns == 1 && inner <= UNROLLED_ROW && self.graph.constant(left).is_some()
    }

    /// Stores a matrix in columns of four, so that one load brings four entries and neighbouring lanes
    /// read neighbouring memory. Gives each such column's place in `quads`.
    fn quads(&mut self, rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<usize> {
        let place = |first: usize| {
            let word =
                |at: usize| if first + at % 4 < columns { finite(entry(at / 4, first + at % 4)).to_bits() } else { 0 };
            *self.quads.entry((0..4 * rows).map(word).collect()).or_insert_with_key(|words| {
                self.data.resize(self.data.len().next_multiple_of(4), 0);
                self.data.extend(words);
                self.data.len() / 4 - rows
            })
        };
        (0..columns).step_by(4).map(place).collect()
    }

    /// Row `i` of a constant matrix times a vector.
    fn unrolled_row(&mut self, matrix: Id, vector: Id, inner: usize) -> String {
        let values = self.graph.table(matrix);
        let mut terms = Vec::new();
        for (quad, at) in
            self.quads(values.len() / inner, inner, |row, column| values[row * inner + column]).into_iter().enumerate()
        {
            let mut elements: Vec<String> = (4 * quad..inner.min(4 * quad + 4))
                .map(|column| self.element(Some(vector), &format!("{column}u")))
                .collect();
            elements.resize(4, "0.0".into());
            terms.push(format!("dot(quads[{at}u + i], vec4f({}))", elements.join(", ")));
        }
        terms.join(" + ")
    }
}

fn unary(op: Unary) -> &'static str {
    match op {
        Unary::Abs => "abs",
        Unary::Cos => "cosine",
        Unary::Erf => "erf",
        Unary::Erfc => "erfc",
        Unary::Exp => "exp",
        Unary::Expm1 => "expm1",
        Unary::Floor => "floor",
        Unary::Lgamma => "lgamma",
        Unary::Log => "logarithm",
        Unary::Log1p => "log1p",
        Unary::Logistic => "logistic",
        Unary::Reciprocal => "reciprocal",
        Unary::Sin => "sine",
        Unary::Softplus => "softplus",
        Unary::Sqrt => "sqrt",
        Unary::Square => "square",
    }
}

fn binary(op: Binary, a: &str, b: &str) -> String {
    match op {
        Binary::Add => format!("{a} + {b}"),
        Binary::Atan2 => format!("atan2({a}, {b})"),
        Binary::Divide => format!("{a} / {b}"),
        Binary::Equal => format!("f32({a} == {b})"),
        Binary::Less => format!("f32({a} < {b})"),
        Binary::LessEqual => format!("f32({a} <= {b})"),
        Binary::Max => format!("max({a}, {b})"),
        Binary::Min => format!("min({a}, {b})"),
        Binary::Multiply => format!("{a} * {b}"),
        Binary::Subtract => format!("{a} - {b}"),
    }
}
