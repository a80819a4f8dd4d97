//! Making a model take images as a decoder or a camera gives them.
//!
//! ```text
//! image   =>   Gather(Div(Sub(Transpose(Cast(image)), mean), std), [2, 1, 0])
//! ```
//!
//! The Cast comes first, since some runtimes can do nothing else with uint8. The Gather and the Div come last, where
//! the passes can fold them into a Conv whatever its padding.

use std::str::FromStr;

use super::channels::{channel_axis, convolved_channels};
use super::constants;
use super::ports::find_port;
use super::rename::Hints;
use crate::error::{Context, Error, Result};
use crate::ir::{DeclaredDim, DimSize, Model, Operator, Port, TensorType, ValueId};
use crate::ops::Builder;
use crate::rewrite::OLDEST_OPSET;
use crate::tensor::{DType, Tensor};

/// The form in which a caller has an image, and how to get from there to what a model expects.
///
/// It parses from words such as `uint8,nhwc,bgr`, which leave `mean` and `std` empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ImageInput {
    /// The element type, if it is not the model's.
    pub dtype: Option<DType>,
    /// Whether the channels are the last axis, or come before the rows. By default they are where the model has them.
    pub channels_last: Option<bool>,
    /// Whether the first and the third channel change places, as between OpenCV's BGR and RGB.
    pub bgr: bool,
    /// What to subtract, in the image's own units: nothing, one number, or one for each channel in the model's order.
    pub mean: Vec<f64>,
    /// What to divide by then, given in the same way.
    pub std: Vec<f64>,
}

impl FromStr for ImageInput {
    type Err = Error;

    fn from_str(words: &str) -> Result<ImageInput> {
        let (mut image, mut bgr) = (ImageInput::default(), None);
        for word in words.split(',').map(|word| word.trim().to_ascii_lowercase()) {
            let is_repeated = match word.as_str() {
                "uint8" => image.dtype.replace(DType::U8).is_some(),
                "uint16" => image.dtype.replace(DType::U16).is_some(),
                "float" | "float32" => image.dtype.replace(DType::F32).is_some(),
                "nhwc" | "nchw" => image.channels_last.replace(word == "nhwc").is_some(),
                "rgb" | "bgr" => bgr.replace(word == "bgr").is_some(),
                _ => {
                    let known = "uint8, uint16 or float32; nhwc or nchw; and rgb or bgr";
                    return Err(Error::Usage(format!("`{word}` does not describe an image; use {known}")));
                }
            };
            if is_repeated {
                return Err(Error::Usage(format!("`{words}` gives two types, two layouts or two orders of channels")));
            }
        }
        Ok(ImageInput { bgr: bgr.unwrap_or(false), ..image })
    }
}

/// Makes an input take images in another form, and adds the nodes that convert them. The input keeps its name and place.
///
/// # Errors
/// There is no such input, it is not declared as an image or a batch of them, or `image` does not fit its channels. The
/// model is then unchanged.
pub fn take_image(model: &mut Model, input: &str, image: &ImageInput) -> Result<()> {
    let main = model.main();
    let value = find_port(model, model[main].inputs().iter().map(Port::value), "input", input)?;
    let position = model[main].inputs().iter().position(|port| port.value() == value).unwrap_or_default();
    let place = || format!("input `{input}`");
    let expected = Expected::of(model, &model[main].inputs()[position], image).context(place)?;
    let mut builder = Builder::new(model.opset());
    let (converted, declared) = expected.convert(&mut builder, value, image).context(place)?;
    let Some(first) = model.nodes(main).next().filter(|_| !model[value].uses().is_empty()) else {
        return Err(usage("nothing reads it").at(place()));
    };

    let (hints, readers) = (Hints::take(model), model[value].uses().to_vec());
    let converted = model.splice(builder.finish(), first, input).resolve(converted).unwrap_or(value);
    readers.into_iter().for_each(|reader| model.redirect(reader, converted));
    if let Some(tensor) = model[main].input_infos_mut().nth(position).and_then(|info| info.tensor_mut()) {
        *tensor = declared;
    }
    constants::allow_unlisted(model);
    hints.restore(model);
    Ok(())
}

fn usage(message: impl Into<String>) -> Error {
    Error::Usage(message.into())
}

/// The images that the model has taken so far.
struct Expected {
    dtype: DType,
    dims: Vec<DeclaredDim>,
    channel_axis: usize,
    /// The number of channels, if the model or the mean or the deviation tells it.
    channels: Option<usize>,
}

impl Expected {
    fn of(model: &Model, port: &Port, image: &ImageInput) -> Result<Expected> {
        let value = &model[port.value()];
        if value.initializer().is_some() || value.is_output() {
            return Err(usage("it has a default or is also an output, so its form cannot change"));
        }
        if model.opset() < OLDEST_OPSET {
            return Err(usage(format!(
                "converting it needs opset {OLDEST_OPSET}, and the model has {}",
                model.opset()
            )));
        }
        let declared = port.info.tensor().and_then(|tensor| Some((tensor.dtype, tensor.shape.clone()?)));
        let Some((dtype, dims)) = declared.filter(|(_, dims)| matches!(dims.len(), 3 | 4)) else {
            let declared = crate::text::print_type(model, &port.info);
            return Err(usage(format!("an image has three axes, or four with a batch, but it declares {declared}")));
        };
        let size = |axis: usize| match dims[axis].size {
            DimSize::Value(size) => usize::try_from(size).ok(),
            _ => None,
        };
        let listed = [&image.mean, &image.std].into_iter().map(Vec::len).find(|&count| count > 1);
        let needs_axis = image.channels_last.is_some() || image.bgr || listed.is_some();
        let Some(channel_axis) = channel_axis(model, port.value(), &dims, listed).or((!needs_axis).then_some(0)) else {
            let (declared, name) = (crate::text::print_type(model, &port.info), &value.name);
            return Err(usage(format!(
                "nothing tells which axis of {declared} holds the channels; name it with --denote {name}@AXIS=DATA_CHANNEL"
            )));
        };
        // Padding or broadcasting may add channels on the way, so the Conv only has a say where the format needs one.
        let convolved =
            || convolved_channels(model, port.value(), channel_axis).filter(|_| image.bgr || listed.is_some());
        Ok(Expected { dtype, channel_axis, channels: size(channel_axis).or_else(convolved).or(listed), dims })
    }

    /// Describes the nodes, and returns their result with the type of what they read.
    fn convert(&self, builder: &mut Builder, input: ValueId, image: &ImageInput) -> Result<(ValueId, TensorType)> {
        let (given, rank) = (image.dtype.unwrap_or(self.dtype), self.dims.len());
        let normalizes = !(image.mean.is_empty() && image.std.is_empty());
        if !self.dtype.is_float() && (normalizes || given != self.dtype) {
            return Err(usage(format!("it is {}, and only floats are converted to and normalized", self.dtype)));
        }
        // A 16-bit float has too few digits for a mean such as 123.675.
        let working = if normalizes && self.dtype != DType::F64 { DType::F32 } else { self.dtype };
        let mut x = if given == working { input } else { builder.cast(input, working) };

        let given_axis = image.channels_last.map_or(self.channel_axis, |last| if last { rank - 1 } else { rank - 3 });
        let mut dims = self.dims.clone();
        if given_axis != self.channel_axis {
            let channels = dims.remove(self.channel_axis);
            dims.insert(given_axis, channels);
            let mut perm: Vec<usize> = (0..rank).filter(|&axis| axis != given_axis).collect();
            perm.insert(self.channel_axis, given_axis);
            x = builder.transpose(x, &perm);
        }

        let order = self.order(image.bgr)?;
        if image.std.contains(&0.0) {
            return Err(usage("--std cannot be 0"));
        }
        for (op, flag, numbers, neutral) in [("Sub", "--mean", &image.mean, 0.0), ("Div", "--std", &image.std, 1.0)] {
            let constant = self.per_channel(flag, numbers, order.as_deref(), working)?;
            if numbers.iter().any(|&number| number != neutral) {
                let constant = builder.constant(constant);
                x = builder.node(op, [x, constant]);
            }
        }
        if let Some(order) = &order {
            let indices = builder.ints(order.iter().map(|&channel| channel as i64).collect::<Vec<_>>());
            x = builder.node(Operator::new("Gather").with("axis", self.channel_axis as i64), [x, indices]);
        }
        if let Some(channels) = order.map(|order| order.len()).or(self.channels) {
            dims[given_axis].size = DimSize::Value(channels as i64);
        }
        x = if working == self.dtype { x } else { builder.cast(x, self.dtype) };
        Ok((x, TensorType { dtype: given, shape: Some(dims) }))
    }

    /// The channel of the image that each channel of the model reads, if they differ. It is its own inverse.
    fn order(&self, bgr: bool) -> Result<Option<Vec<usize>>> {
        match self.channels.unwrap_or(3) {
            _ if !bgr => Ok(None),
            count @ (3 | 4) => Ok(Some([2, 1, 0, 3][..count].to_vec())),
            count => Err(usage(format!("`bgr` needs 3 or 4 channels, but it has {count}"))),
        }
    }

    /// A constant that broadcasts along the channels, which are still in the image's order.
    fn per_channel(&self, flag: &str, numbers: &[f64], order: Option<&[usize]>, dtype: DType) -> Result<Tensor> {
        let count = numbers.len();
        if let Some(channels) = self.channels.filter(|&channels| count > 1 && count != channels) {
            let axis = self.channel_axis;
            return Err(usage(format!("{flag} has {count} numbers, but the channels (axis {axis}) are {channels}")));
        }
        let mut shape = vec![1; self.dims.len() - self.channel_axis];
        shape[0] = count;
        let tensor = match order {
            _ if count == 1 => Tensor::from_f64s(dtype, &[], numbers),
            Some(order) if count > 1 => {
                Tensor::from_f64s(dtype, &shape, &order.iter().map(|&channel| numbers[channel]).collect::<Vec<_>>())
            }
            _ => Tensor::from_f64s(dtype, &shape, numbers),
        };
        tensor.and_then(|tensor| match count == 0 || tensor.is_finite() {
            true => Ok(tensor),
            false => Err(usage(format!("{flag} must be finite in {dtype}"))),
        })
    }
}
