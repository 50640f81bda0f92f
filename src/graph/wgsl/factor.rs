//! The Cholesky factorisation and its gradient, a column at a time. A team's lanes share each column's rows.

use super::Writer;
use crate::graph::factor::side;
use crate::graph::{Id, Op};

impl Writer<'_> {
    /// The code, and the loop iterations that it makes.
    pub(super) fn factorisation(&mut self, id: Id) -> (String, usize) {
        let (op, size, team) = (self.graph.op(id), side(self.graph.len(id)), self.layout.team);
        let mut entry = |of: Id, place: &str| self.element(Some(of), &format!("packed({place})"));
        let (column, rest) = match *op {
            Op::Cholesky(matrix) => {
                let (corner, given) = (entry(matrix, "j, j"), entry(matrix, "i, j"));
                let (ours, theirs) = (entry(id, "i, k"), entry(id, "j, k"));
                (
                    format!(
                        "let j = column;\nvar pivot = {corner};
for (var k = 0u; k < j; k++) {{ pivot -= square({theirs}); }}\npivot = sqrt(pivot);\n"
                    ),
                    format!("var rest = {given};\nfor (var k = 0u; k < j; k++) {{ rest -= {ours} * {theirs}; }}\n"),
                )
            }
            Op::CholeskySlope { lower, slope } => {
                let (corner, given) = (entry(lower, "j, j"), entry(slope, "i, j"));
                let (found, factor) = (entry(id, "max(i, k), min(i, k)"), entry(lower, "k, j"));
                (
                    format!("let j = {size}u - 1u - column;\nlet pivot = {corner};\n"),
                    format!(
                        "var rest = {given};\nfor (var k = j + 1u; k < {size}u; k++) {{ rest -= {found} * {factor}; }}\n"
                    ),
                )
            }
            _ => unreachable!("no other node is made whole"),
        };
        let row = rest + &self.store(Some(id), "packed(i, j)", "rest / pivot");
        let lane = if team > 1 { "lane" } else { "0u" };
        // Going backward, a diagonal entry needs the rest of its column.
        let code = format!(
            "team_barrier();\nfor (var column = 0u; column < {size}u; column++) {{\n{column}\
for (var i = j + 1u + {lane}; i < {size}u; i += {team}u) {{\n{row}\n}}\nteam_barrier();
if {lane} == 0u {{\nlet i = j;\n{row}\n}}\nteam_barrier();\n}}\n"
        );
        let passes = |j: usize| (j.max(size - j).div_ceil(team) + 2) * (j + 2) + 2;
        (code, (0..size).map(passes).sum())
    }
}
