//! Chooses how lanes share a chain, and assembles the kernel's text.

use crate::Model;
use crate::backend::machine::{Machine, Variable};
use crate::graph::{Density, Layout};

/// Lanes in a workgroup of solo chains.
const SOLO_WORKGROUP: usize = 64;
/// Longer vectors would not stay in one lane's registers.
const SOLO_DIMENSION: usize = 64;
/// This many lanes keep a large GPU busy.
const BUSY_LANES: usize = 32_768;
/// With fewer operations in a density, a team's barriers cost more than sharing saves.
const TEAM_WORK: usize = 2_000;
/// Workgroup memory that every device has, less what shaders/gpu/team.wgsl takes beside four words for each lane.
const SHARED_WORDS: usize = 4096 - 48;
/// lavapipe silently stops looping after 65,535 iterations of one lane, all loops together.
const SOFTWARE_ITERATIONS: usize = 60_000;

pub(super) struct Shader {
    pub source: String,
    pub data: Vec<u32>,
    pub team: usize,
    pub workgroup: usize,
    /// Words of `memory` for one chain: its machine's variables, and its density's long arrays.
    pub saved_words: usize,
    pub scratch_words: usize,
    /// Operations in one turn of one chain.
    pub work: usize,
    /// On a software driver, the loop iterations of a dispatch, of a density, and of a pass over a vector.
    software_iterations: Option<[usize; 3]>,
}

pub fn choose_team(dimension: usize, chains: usize, (work, longest): (usize, usize), is_software: bool) -> usize {
    let fewest = if dimension > SOLO_DIMENSION { dimension.div_ceil(8).max(32) } else { 1 };
    let wanted = if is_software {
        // Here a team is never faster, but it makes each lane's loops shorter.
        if longest > SOFTWARE_ITERATIONS / 16 || work > 2 * SOFTWARE_ITERATIONS { 256 } else { 1 }
    } else if chains < BUSY_LANES && work >= TEAM_WORK && longest >= 32 {
        (BUSY_LANES / chains).min(longest / 4).max(32)
    } else {
        1
    };
    wanted.max(fewest).next_power_of_two().min(256)
}

impl Shader {
    pub fn new<M: Machine>(model: &Model, chains: usize, team: Option<usize>, is_software: bool) -> Self {
        let (dimension, outputs) =
            (model.dimension, [("prior", model.prior), ("likelihood", model.likelihood.varying)]);
        let gradient = model.gradient.filter(|_| M::USES_GRADIENT);
        let size = model.graph.work(&[&outputs.map(|output| output.1), gradient.as_slice()].concat());
        let team = team.unwrap_or_else(|| choose_team(dimension, chains, size, is_software));
        let density = Density::new(
            &model.graph,
            &outputs,
            gradient,
            Layout { dimension, team, shared_words: SHARED_WORDS - 4 * team },
        );
        let (elements, workgroup) = (dimension.div_ceil(team), if team == 1 { SOLO_WORKGROUP } else { team });
        let (storage, lane_words) = storage::<M>(elements);
        let source = [
            &*format!(
                "const DIMENSION = {dimension}u;\nconst TEAM = {team}u;\nconst WORKGROUP = {workgroup}u;\nconst N = {elements}u;
const SCRATCH_WORDS = {}u;\nconst COUNTS = {}u;\nconst STATS = {}u;\nconst LENGTH = N;\nalias Real = f32;\nalias Vector = array<f32, N>;\n",
                density.scratch_words,
                M::COUNTS.len(), M::STATS.len()),
            if team == 1 { concat!(include_str!("../../../shaders/gpu/solo.wgsl"), include_str!("../../../shaders/machine/alone.wgsl")) } else { include_str!("../../../shaders/gpu/team.wgsl") },
            include_str!("../../../shaders/gpu/math.wgsl"),
            &density.source,
            M::SOURCE,
            &storage,
            include_str!("../../../shaders/gpu/kernel.wgsl"),
        ]
        .concat();

        let per_turn = density.iterations.saturating_add(dimension + 100);
        let software_iterations = is_software.then_some([
            SOFTWARE_ITERATIONS.saturating_sub(3 * lane_words),
            per_turn,
            elements + if team == 1 { 1 } else { 48 },
        ]);
        Self {
            source,
            data: density.data,
            team,
            workgroup,
            saved_words: lane_words * team,
            scratch_words: density.scratch_words,
            work: size.0,
            software_iterations,
        }
    }

    /// The most turns in one dispatch, for a machine that makes `passes` over a vector in each.
    pub fn max_turns(&self, passes: usize) -> u32 {
        self.software_iterations
            .map_or(1 << 20, |[budget, density, pass]| (budget / density.saturating_add(passes * pass)).max(1) as u32)
    }
}

/// WGSL that reaches a machine's own variables, as to keep them between dispatches, and the words that one lane needs.
fn storage<M: Machine>(elements: usize) -> (String, usize) {
    let (mut save, mut restore, mut words) = (String::new(), String::new(), 0);
    for &(name, kind) in M::VARIABLES {
        let len = if let Variable::Vectors(count) = kind { Some(count * elements) } else { None };
        let (each, index, offset) =
            len.map_or((String::new(), "", ""), |len| (format!("for (var k = 0u; k < {len}u; k++) "), "[k]", " + k"));
        let word = format!("memory[({words}u{offset}) * control.chains * TEAM + thread]");
        let (to_word, from_word) = match kind {
            Variable::Word => ("u32", "u32"),
            Variable::Truth => ("u32", "bool"),
            Variable::Real | Variable::Vectors(_) => ("bitcast<u32>", "bitcast<f32>"),
        };
        save += &format!("{each}{{ {word} = {to_word}({name}{index}); }}\n");
        restore += &format!("{each}{{ {name}{index} = {from_word}({word}); }}\n");
        words += len.unwrap_or(1);
    }
    let stats: String =
        (0..).zip(M::STATS).map(|(i, name): (u32, _)| format!("records[row + {i}u] = stat_{name};\n")).collect();
    let gradient = if M::USES_GRADIENT { "gradient[k] = slope;" } else { "" };
    let counts: String = (0..)
        .zip(M::COUNTS)
        .map(|(i, name)| format!("add_count(MACHINE_COUNTS + {}u, count_{name});\n", 2 * i))
        .collect();
    (
        format!(
            "fn save(thread: u32) {{\n{save}}}\nfn restore(thread: u32) {{\n{restore}}}\nfn add_counts() {{\n{counts}}}
fn record_stats(row: u32) {{\n{stats}}}\nfn set_gradient(k: u32, slope: f32) {{ {gradient} }}\n"
        ),
        words,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::backend::machine::generated;

    generated!(lines);
    generated!(ellipse);
    generated!(metropolis);
    generated!(nuts);
    generated!(trajectory);

    fn regression(rows: usize) -> Model {
        let x: Vec<f64> = (0..rows).map(|row| row as f64).collect();
        let source = "data x\nw[2] ~ normal(0, 1)\nu = cumsum(columns(x, 1) @ w)\nx ~ student_t(3, u, 1)
loglike += sum(x[k] * max(w) for k in 0..len(x))";
        Model::parse(source, [("x", &x)]).unwrap()
    }

    #[test]
    fn a_kernel_does_not_grow_with_the_rows() {
        let size = |rows| Shader::new::<lines::Generated>(&regression(rows), 64, Some(1), false).source.len();
        assert!(size(100_000) < size(20) + 1000);
    }

    #[test]
    #[ignore = "writes kernels to target/kernels, for .ci/tint.mjs"]
    fn write_kernels() -> std::io::Result<()> {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("target/kernels");
        std::fs::create_dir_all(&folder)?;
        let process = "l ~ uniform(1, 2)\nk(a, b) = exp(-(a - b)^2 / l)\n[1, 2, 0] ~ gp(0, k, [0, 1, 2], noise=0.1)";
        let models = [
            Model::load("eight_schools"),
            Model::load("wedding_cake"),
            Ok(regression(100_000)),
            Model::builder(process).build(),
        ]
        .map(Result::unwrap);
        for (index, model) in models.iter().enumerate() {
            let free = model.unconstrained().unwrap();
            for team in [1, 64] {
                let shaders = [
                    Shader::new::<lines::Generated>(model, 64, Some(team), false),
                    Shader::new::<ellipse::Generated>(model, 64, Some(team), false),
                    Shader::new::<metropolis::Generated>(model, 64, Some(team), false),
                    Shader::new::<nuts::Generated>(free, 64, Some(team), false),
                    Shader::new::<trajectory::Generated>(free, 64, Some(team), false),
                ];
                for (machine, shader) in shaders.iter().enumerate() {
                    std::fs::write(folder.join(format!("{machine}_{index}_{team}.wgsl")), &shader.source)?;
                }
            }
        }
        Ok(())
    }
}
