//! RealNVP's affine couplings (Dinh, Sohl-Dickstein and Bengio 2017), and the gradient of their log density.
//!
//! All the weights lie in one flat array, so that an optimiser and a file need know nothing of layers.

use crate::random::Rng;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, NdFloat, Zip, s};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// Each coupling's log scale lies within this of 0.
const SCALE_BOUND: f64 = 2.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Network {
    pub dimension: usize,
    pub couplings: usize,
    /// Units in each of the two hidden layers.
    pub hidden: usize,
}

/// A dense layer: a matrix of `inputs` rows from `start` on, and then a row of biases.
#[derive(Clone, Copy)]
struct Layer {
    start: usize,
    inputs: usize,
    outputs: usize,
}

/// The coordinates of one parity move, by amounts that depend on the others.
struct Coupling {
    moved: usize,
    layers: [Layer; 3],
}

/// What a coupling's gradient needs: its layers' inputs, its bounded log scales as tanh, its scales, and its result.
struct Trace<A> {
    inputs: [Array2<A>; 3],
    tanhs: Array2<A>,
    scales: Array2<A>,
    moved: Array2<A>,
}

fn number<A: NdFloat>(value: f64) -> A {
    A::from(value).expect("a float holds any other, rounded")
}

impl Layer {
    fn end(self) -> usize {
        self.start + (self.inputs + 1) * self.outputs
    }

    fn parts<A>(self, weights: &[A]) -> (ArrayView2<'_, A>, ArrayView1<'_, A>) {
        let (matrix, biases) = weights[self.start..self.end()].split_at(self.inputs * self.outputs);
        (ArrayView2::from_shape((self.inputs, self.outputs), matrix).expect("the lengths agree"), biases.into())
    }

    fn apply<A: NdFloat>(self, weights: &[A], inputs: &Array2<A>) -> Array2<A> {
        let (matrix, biases) = self.parts(weights);
        let mut outputs = biases.broadcast((inputs.nrows(), self.outputs)).expect("a row repeats").to_owned();
        general_mat_mul(A::one(), inputs, &matrix, A::one(), &mut outputs);
        outputs
    }

    /// Writes the layer's own gradient, and gives the slopes against its inputs.
    fn back<A: NdFloat>(self, weights: &[A], inputs: &Array2<A>, slopes: &Array2<A>, gradient: &mut [A]) -> Array2<A> {
        let (matrix, biases) = gradient[self.start..self.end()].split_at_mut(self.inputs * self.outputs);
        let mut matrix = ArrayViewMut2::from_shape((self.inputs, self.outputs), matrix).expect("the lengths agree");
        general_mat_mul(A::one(), &inputs.t(), slopes, A::zero(), &mut matrix);
        biases.iter_mut().zip(slopes.sum_axis(Axis(0))).for_each(|(bias, slope)| *bias = slope);
        let mut earlier = Array2::zeros(inputs.raw_dim());
        general_mat_mul(A::one(), slopes, &self.parts(weights).0.t(), A::zero(), &mut earlier);
        earlier
    }
}

impl Coupling {
    /// The layers' inputs, the bounded log scales as tanh, and the shifts.
    fn condition<A: NdFloat>(&self, weights: &[A], points: &Array2<A>) -> ([Array2<A>; 3], Array2<A>, Array2<A>) {
        let rectified = |layer: Layer, inputs: &Array2<A>| layer.apply(weights, inputs).mapv_into(|x| x.max(A::zero()));
        let fixed = points.slice(s![.., 1 - self.moved..;2]).to_owned();
        let first = rectified(self.layers[0], &fixed);
        let second = rectified(self.layers[1], &first);
        let outputs = self.layers[2].apply(weights, &second);
        let (raw, shifts) = outputs.view().split_at(Axis(1), outputs.ncols() / 2);
        let tanh = |x: A| A::one() - number::<A>(2.0) / ((x + x).exp() + A::one());
        ([fixed, first, second], raw.mapv(tanh), shifts.to_owned())
    }
}

impl Network {
    fn each_coupling(self) -> Vec<Coupling> {
        let mut end = 0;
        let coupling = |index: usize| {
            let moved = (self.dimension + 1 - index % 2) / 2;
            let sizes = [[self.dimension - moved, self.hidden], [self.hidden; 2], [self.hidden, 2 * moved]];
            let layers = sizes.map(|[inputs, outputs]| {
                let layer = Layer { start: end, inputs, outputs };
                end = layer.end();
                layer
            });
            Coupling { moved: index % 2, layers }
        };
        (0..self.couplings).map(coupling).collect()
    }

    pub fn len(self) -> usize {
        self.each_coupling().last().map_or(0, |coupling| coupling.layers[2].end())
    }

    /// Weights under which every coupling is the identity.
    pub fn first_weights(self, rng: &mut Rng) -> Vec<f32> {
        let mut weights = vec![0.0; self.len()];
        for layer in self.each_coupling().iter().flat_map(|coupling| &coupling.layers[..2]) {
            let reach = (layer.inputs.max(1) as f32).powf(-0.5);
            weights[layer.start..layer.end()].fill_with(|| rng.random_range(-reach..reach));
        }
        weights
    }

    /// Maps rows to standard normal ones, and gives their log densities.
    fn forward<A: NdFloat>(self, weights: &[A], points: &mut Array2<A>) -> (Array1<A>, Vec<Trace<A>>) {
        let (bound, mut densities) = (number::<A>(SCALE_BOUND), Array1::zeros(points.nrows()));
        let trace = |coupling: &Coupling| {
            let (inputs, tanhs, shifts) = coupling.condition(weights, points);
            let (scales, mut own) =
                (tanhs.mapv(|tanh| (bound * tanh).exp()), points.slice_mut(s![.., coupling.moved..;2]));
            let moved = (&own - shifts) * &scales;
            own.assign(&moved);
            densities.scaled_add(bound, &tanhs.sum_axis(Axis(1)));
            Trace { inputs, tanhs, scales, moved }
        };
        let traces = self.each_coupling().iter().map(trace).collect();
        let norm = number::<A>(self.dimension as f64 * crate::graph::special::LN_SQRT_2PI);
        Zip::from(&mut densities)
            .and(points.rows())
            .for_each(|density, z| *density -= number::<A>(0.5) * z.dot(&z) + norm);
        (densities, traces)
    }

    pub fn log_densities<A: NdFloat>(self, weights: &[A], mut points: Array2<A>) -> Array1<A> {
        self.forward(weights, &mut points).0
    }

    /// Maps standard normal rows to draws.
    pub fn invert(self, weights: &[f64], points: &mut Array2<f64>) {
        for coupling in self.each_coupling().iter().rev() {
            let (_, tanhs, shifts) = coupling.condition(weights, points);
            let own = Zip::from(points.slice_mut(s![.., coupling.moved..;2]));
            own.and(&tanhs).and(&shifts).for_each(|x, tanh, shift| *x = *x * (-SCALE_BOUND * tanh).exp() + shift);
        }
    }

    /// Writes the gradient of minus the sum of the rows' log densities.
    pub fn gradient<A: NdFloat>(self, weights: &[A], mut points: Array2<A>, gradient: &mut [A]) {
        let (traces, bound) = (self.forward(weights, &mut points).1, number::<A>(SCALE_BOUND));
        // The slope of z²/2 is z itself.
        let mut slopes = points;
        for (coupling, trace) in self.each_coupling().iter().zip(&traces).rev() {
            let mut own = slopes.slice_mut(s![.., coupling.moved..;2]);
            let mut outer = Array2::zeros((own.nrows(), 2 * own.ncols()));
            let (raw, mut shifts) = outer.view_mut().split_at(Axis(1), own.ncols());
            Zip::from(raw).and(&own).and(&trace.moved).and(&trace.tanhs).for_each(|raw, &slope, &moved, &tanh| {
                *raw = (slope * moved - A::one()) * bound * (A::one() - tanh * tanh);
            });
            own *= &trace.scales;
            shifts.scaled_add(-A::one(), &own);
            for (index, (layer, inputs)) in coupling.layers.iter().zip(&trace.inputs).enumerate().rev() {
                outer = layer.back(weights, inputs, &outer, gradient);
                if index > 0 {
                    Zip::from(&mut outer)
                        .and(inputs)
                        .for_each(|slope, &unit| *slope = if unit > A::zero() { *slope } else { A::zero() });
                }
            }
            slopes.slice_mut(s![.., 1 - coupling.moved..;2]).scaled_add(A::one(), &outer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_matches_finite_differences_and_the_inverse_inverts() {
        let mut rng = crate::random::stream(1, []);
        for dimension in 1..=4 {
            let network = Network { dimension, couplings: 3, hidden: 5 };
            let mut weights: Vec<f64> = (0..network.len()).map(|_| rng.random_range(-0.5..0.5)).collect();
            let points = Array2::from_shape_simple_fn((6, dimension), || rng.random_range(-2.0..2.0));
            let (mut gradient, mut mapped) = (weights.clone(), points.clone());
            network.gradient(&weights, points.clone(), &mut gradient);
            network.forward(&weights, &mut mapped);
            network.invert(&weights, &mut mapped);
            assert!((mapped - &points).iter().all(|error| error.abs() < 1e-9));
            for (at, slope) in gradient.into_iter().enumerate() {
                let [above, below, _] = [1e-6, -2e-6, 1e-6].map(|step| {
                    weights[at] += step;
                    -network.log_densities(&weights, points.clone()).sum()
                });
                assert!(
                    ((above - below) / 2e-6 - slope).abs() < 1e-5 * (1.0 + slope.abs()),
                    "weight {at} in {dimension}-D"
                );
            }
        }
    }
}
