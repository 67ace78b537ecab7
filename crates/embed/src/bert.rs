//! BERT's encoder, over weights that are borrowed from a safetensors file.

use std::f32::consts::FRAC_1_SQRT_2;

use ndarray::{Array, Array2, ArrayView, Axis, CowArray, Ix1, Ix2, s};
use safetensors::{Dtype, SafeTensors};

use crate::card::Shape;

const USUAL_EPSILON: f32 = 1e-12;

type Matrix<'a> = CowArray<'a, f32, Ix2>;
type Vector<'a> = CowArray<'a, f32, Ix1>;

pub(crate) struct Bert<'a> {
    words: Matrix<'a>,
    positions: Matrix<'a>,
    segments: Matrix<'a>,
    norm: Norm<'a>,
    layers: Vec<Layer<'a>>,
    head_size: usize,
}

struct Layer<'a> {
    query: Linear<'a>,
    key: Linear<'a>,
    value: Linear<'a>,
    attended: Linear<'a>,
    attended_norm: Norm<'a>,
    widen: Linear<'a>,
    narrow: Linear<'a>,
    norm: Norm<'a>,
}

struct Linear<'a> {
    weight: Matrix<'a>,
    bias: Vector<'a>,
}

struct Norm<'a> {
    weight: Vector<'a>,
    bias: Vector<'a>,
    epsilon: f32,
}

impl<'a> Bert<'a> {
    /// Checks every shape, so that [`Bert::run`] cannot fail on ids below `vocabulary`.
    pub(crate) fn new(bytes: &'a [u8], shape: &Shape, vocabulary: usize) -> Result<Self, String> {
        let file = Tensors(SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?);
        let (hidden, wide) = (shape.hidden_size, shape.intermediate_size);
        let norm = |name: &str| -> Result<_, String> {
            Ok(Norm {
                weight: file.vector(&format!("{name}.LayerNorm.weight"), hidden)?,
                bias: file.vector(&format!("{name}.LayerNorm.bias"), hidden)?,
                epsilon: shape.layer_norm_eps.unwrap_or(USUAL_EPSILON),
            })
        };
        let layer = |number| -> Result<_, String> {
            let path = |name: &str| format!("encoder.layer.{number}.{name}");
            let linear = |name, from, to| -> Result<_, String> {
                let weight = file.matrix(&(path(name) + ".weight"), |rows| rows == to, from)?;
                Ok(Linear { weight, bias: file.vector(&(path(name) + ".bias"), to)? })
            };
            Ok(Layer {
                query: linear("attention.self.query", hidden, hidden)?,
                key: linear("attention.self.key", hidden, hidden)?,
                value: linear("attention.self.value", hidden, hidden)?,
                attended: linear("attention.output.dense", hidden, hidden)?,
                attended_norm: norm(&path("attention.output"))?,
                widen: linear("intermediate.dense", hidden, wide)?,
                narrow: linear("output.dense", wide, hidden)?,
                norm: norm(&path("output"))?,
            })
        };
        let table = |name, least| {
            file.matrix(&format!("embeddings.{name}_embeddings.weight"), |rows| rows >= least, hidden)
        };
        Ok(Self {
            words: table("word", vocabulary)?,
            positions: table("position", shape.max_position_embeddings)?,
            segments: table("token_type", 1)?,
            norm: norm("embeddings")?,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            head_size: hidden / shape.num_attention_heads,
        })
    }

    /// A row for each token.
    pub(crate) fn run(&self, ids: &[usize]) -> Array2<f32> {
        let mut states = self.positions.slice(s![..ids.len(), ..]).to_owned() + self.segments.row(0);
        states.rows_mut().into_iter().zip(ids).for_each(|(mut state, id)| state += &self.words.row(*id));
        self.layers.iter().fold(self.norm.apply(states), |states, layer| layer.apply(&states, self.head_size))
    }
}

impl Layer<'_> {
    fn apply(&self, states: &Array2<f32>, head_size: usize) -> Array2<f32> {
        let queries = self.query.apply(states) / (head_size as f32).sqrt();
        let (keys, values) = (self.key.apply(states), self.value.apply(states));
        let mut heard = Array2::zeros(states.raw_dim());
        for start in (0..states.ncols()).step_by(head_size) {
            let head = s![.., start..start + head_size];
            let mut attention = queries.slice(head).dot(&keys.slice(head).t());
            for mut row in attention.axis_iter_mut(Axis(0)) {
                let highest = row.fold(f32::MIN, |highest, value| highest.max(*value));
                row.mapv_inplace(|value| (value - highest).exp());
                row *= row.sum().recip();
            }
            heard.slice_mut(head).assign(&attention.dot(&values.slice(head)));
        }
        let states = self.attended_norm.apply(self.attended.apply(&heard) + states);
        self.norm.apply(self.narrow.apply(&self.widen.apply(&states).mapv_into(gelu)) + &states)
    }
}

impl Linear<'_> {
    fn apply(&self, input: &Array2<f32>) -> Array2<f32> {
        input.dot(&self.weight.t()) + &self.bias
    }
}

impl Norm<'_> {
    fn apply(&self, mut states: Array2<f32>) -> Array2<f32> {
        let width = states.ncols() as f32;
        for mut row in states.rows_mut() {
            row -= row.sum() / width;
            row *= (row.dot(&row) / width + self.epsilon).sqrt().recip();
        }
        states * &self.weight + &self.bias
    }
}

/// The error function is Abramowitz and Stegun's 7.1.28, which needs no exponential and so runs on vectors.
fn gelu(x: f32) -> f32 {
    const SERIES: [f32; 7] =
        [4.30638e-5, 2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228201e-2, 7.052308e-2, 1.0];
    let z = x.abs() * FRAC_1_SQRT_2;
    let erf = 1.0 - SERIES.iter().fold(0.0, |sum, term| sum * z + term).powi(16).recip();
    0.5 * (x + x.abs() * erf)
}

struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    fn vector(&self, name: &str, length: usize) -> Result<Vector<'a>, String> {
        self.numbers(name, |shape| shape == [length])
    }

    fn matrix(
        &self,
        name: &str,
        has_rows: impl Fn(usize) -> bool,
        columns: usize,
    ) -> Result<Matrix<'a>, String> {
        let numbers =
            self.numbers(name, |shape| matches!(*shape, [rows, own] if has_rows(rows) && own == columns))?;
        let rows = numbers.len().checked_div(columns).unwrap_or(0);
        numbers.into_shape_with_order((rows, columns)).map_err(|error| error.to_string())
    }

    fn numbers(&self, name: &str, fits: impl Fn(&[usize]) -> bool) -> Result<Vector<'a>, String> {
        let tensor = self.0.tensor(name).or_else(|_| self.0.tensor(&format!("bert.{name}")));
        let tensor = tensor.map_err(|_| format!("it has no {name}"))?;
        if tensor.dtype() != Dtype::F32 {
            return Err(format!("its numbers are {:?}, and drover runs only F32", tensor.dtype()));
        }
        if !fits(tensor.shape()) {
            return Err(format!("{name} has the shape {:?}, which does not fit the model", tensor.shape()));
        }
        // Older files do not align their numbers.
        let copy =
            || Array::from_iter(tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)));
        Ok(match bytemuck::try_cast_slice::<_, f32>(tensor.data()) {
            Ok(numbers) => ArrayView::from(numbers).into(),
            Err(_) => copy().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gelu_is_the_exact_one() {
        for (x, expected) in
            [(-1e6, 0.0), (-1.0, -0.158_655_3), (0.0, 0.0), (0.5, 0.345_731_2), (3.0, 2.995_950_3)]
        {
            assert!((super::gelu(x) - expected).abs() < 2e-6, "{x}");
        }
    }
}
