//! Between the dtypes of files and ours. Files are little-endian.

use std::io::{self, Read, Write};

use half::{bf16, f16};
use safetensors::Dtype;

use crate::element::with_element;
use crate::kernels::host_vec;
use crate::{DType, Element, Result, Tensor};

/// How many elements are converted at a time, so that a tensor is never in memory twice.
const CHUNK: usize = 1 << 14;

pub(super) fn stored_as(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 => Dtype::U8,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

/// Reads a tensor of some shape. The outer error is ours, and the inner one the reader's.
pub(super) type Decoder = fn(&mut dyn Read, &[usize]) -> Result<io::Result<Tensor>>;

/// A dtype that we lack is widened, where that is exact. `None` if it is not.
pub(super) fn decoder(dtype: Dtype) -> Option<Decoder> {
    macro_rules! decoding {
        ($element:expr) => {
            |reader, shape| decode(reader, shape, $element)
        };
    }
    Some(match dtype {
        Dtype::BOOL => decoding!(|[byte]: [u8; 1]| byte != 0),
        Dtype::U8 => decoding!(u8::from_le_bytes),
        Dtype::I8 => decoding!(|bytes| i32::from(i8::from_le_bytes(bytes))),
        Dtype::I16 => decoding!(|bytes| i32::from(i16::from_le_bytes(bytes))),
        Dtype::U16 => decoding!(|bytes| i32::from(u16::from_le_bytes(bytes))),
        Dtype::I32 => decoding!(i32::from_le_bytes),
        Dtype::U32 => decoding!(|bytes| i64::from(u32::from_le_bytes(bytes))),
        Dtype::I64 => decoding!(i64::from_le_bytes),
        Dtype::F8_E5M2 => decoding!(|[byte]: [u8; 1]| f16::from_le_bytes([0, byte])),
        Dtype::F8_E4M3 => decoding!(|[byte]: [u8; 1]| from_e4m3(byte)),
        Dtype::F16 => decoding!(f16::from_le_bytes),
        Dtype::BF16 => decoding!(bf16::from_le_bytes),
        Dtype::F32 => decoding!(f32::from_le_bytes),
        Dtype::F64 => decoding!(f64::from_le_bytes),
        _ => return None,
    })
}

/// Its bits are those of an `f16` that is 256 times too small, except for its one NaN.
fn from_e4m3(byte: u8) -> f16 {
    let (sign, rest) = (u16::from(byte & 0x80), u16::from(byte & 0x7f));
    if rest == 0x7f {
        f16::NAN
    } else {
        f16::from_f32(256.0 * f16::from_bits(sign << 8 | rest << 7).to_f32())
    }
}

fn decode<E: Element, const N: usize>(
    reader: &mut dyn Read,
    shape: &[usize],
    element: impl Fn([u8; N]) -> E,
) -> Result<io::Result<Tensor>> {
    let count = shape.iter().product();
    let (mut values, mut chunk) = (host_vec(count)?, vec![[0; N]; count.min(CHUNK)]);
    while values.len() < count {
        let chunk = &mut chunk[..CHUNK.min(count - values.len())];
        if let Err(error) = reader.read_exact(chunk.as_flattened_mut()) {
            return Ok(Err(error));
        }
        values.extend(chunk.iter().map(|&bytes| element(bytes)));
    }
    Tensor::from_vec(values, shape).map(Ok)
}

/// Writes the elements in row-major order. The errors are as for a [`Decoder`].
pub(super) fn encode(tensor: &Tensor, writer: &mut dyn Write) -> Result<io::Result<()>> {
    Ok(with_element!(tensor.dtype(), E => {
        let mut bytes = Vec::new();
        tensor.snapshot::<E>()?.chunks(CHUNK).try_for_each(|chunk| {
            bytes.clear();
            bytes.extend(chunk.iter().flat_map(|element| element.to_le_bytes()));
            writer.write_all(&bytes)
        })
    }))
}

/// Gives `bool` the method that the other elements have.
trait BoolBytes {
    fn to_le_bytes(self) -> [u8; 1];
}

impl BoolBytes for bool {
    fn to_le_bytes(self) -> [u8; 1] {
        [self.into()]
    }
}
