//! The netCDF-4 file that ArviZ reads.

use super::{Axis, Extras, GroupArray};
use crate::{Error, Run, Summary};
use netcdf_writer::{DimensionId, NcAttrValue, NcFileBuilder, NcWriteFormat, NcWriteOptions};
use std::collections::HashMap;
use std::io::{self, Write};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

struct File {
    builder: NcFileBuilder,
    /// By their paths.
    dimensions: HashMap<String, DimensionId>,
}

impl File {
    fn dimension(&mut self, group: &str, Axis { name, numbers, labels }: &Axis) -> Result<DimensionId> {
        let path = format!("{group}/{name}");
        if let Some(&known) = self.dimensions.get(&path) {
            return Ok(known);
        }
        let dimension = self.builder.add_dimension_path(&path, numbers.len() as u64)?;
        if let Some(labels) = labels {
            let coordinate = self.builder.add_string_variable_path(&path, &[dimension])?;
            self.builder.write_string_variable(coordinate, labels)?;
        } else {
            let coordinate = self.builder.add_variable_path::<i64>(&path, &[dimension])?;
            self.builder.write_variable(coordinate, numbers)?;
        }
        self.dimensions.insert(path, dimension);
        Ok(dimension)
    }

    fn add(&mut self, array: &GroupArray) -> Result<()> {
        let axes = array.axes.iter().map(|axis| self.dimension(array.group, axis)).collect::<Result<Vec<_>>>()?;
        let (path, builder) = (format!("{}/{}", array.group, array.name), &mut self.builder);
        if array.is_boolean() {
            let stored = builder.add_variable_path::<i8>(path, &axes)?;
            builder.add_variable_attribute(stored, "dtype", NcAttrValue::Chars("bool".into()))?;
            builder.write_variable(stored, &array.values.iter().map(|&value| value as i8).collect::<Vec<_>>())?;
        } else {
            let stored = builder.add_variable_path::<f64>(path, &axes)?;
            builder.write_variable(stored, &array.values)?;
        }
        Ok(())
    }
}

pub(super) fn write(out: &mut impl Write, run: &Run, extras: Extras) -> io::Result<()> {
    let attempt = || -> Result<()> {
        let mut file = File { builder: NcFileBuilder::new(), dimensions: HashMap::new() };
        run.for_each_array(extras, |array| file.add(&array).map_err(|cause| Error::Input(cause.to_string())))?;
        let Summary { version, sampler, .. } = run.summary();
        for (name, text) in
            [("inference_library", "manychain"), ("inference_library_version", version), ("sampler", sampler)]
        {
            file.builder.add_group_attribute("posterior", name, NcAttrValue::Chars(text.into()))?;
        }
        file.builder.write(out, NcWriteOptions { format: NcWriteFormat::Nc4 })?;
        Ok(())
    };
    attempt().map_err(io::Error::other)
}
