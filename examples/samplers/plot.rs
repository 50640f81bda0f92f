//! Panels of curves and points, side by side in one SVG file.

use crate::Result;
use plotters::prelude::*;
use std::ops::Range;
use std::path::Path;

/// The palette of Okabe and Ito, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 0, 0),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub type Points = Vec<(f64, f64)>;

#[derive(Default)]
pub struct Panel {
    pub title: String,
    pub axes: [&'static str; 2],
    /// Whether both axes hold logarithms to base 10.
    pub is_logarithmic: bool,
    pub curves: Vec<(String, Points)>,
    pub clouds: Vec<(String, Points)>,
}

impl Panel {
    pub fn new(title: &str, axes: [&'static str; 2]) -> Self {
        Self { title: title.into(), axes, ..Self::default() }
    }

    /// With room above for the legend.
    fn ranges(&self) -> [Range<f64>; 2] {
        let points = || self.curves.iter().chain(&self.clouds).flat_map(|(_, points)| points);
        let [x, y] = [|point: &(f64, f64)| point.0, |point: &(f64, f64)| point.1].map(|axis| {
            points().map(axis).fold(f64::INFINITY, f64::min)..points().map(axis).fold(f64::NEG_INFINITY, f64::max)
        });
        let room = 0.13 * (self.curves.len() + self.clouds.len()) as f64;
        [x, y.start..y.end + room * (y.end - y.start)]
    }
}

/// The density of equally weighted values, in 40 bins.
pub fn histogram(values: &[f64], range: Range<f64>) -> Points {
    let width = (range.end - range.start) / 40.0;
    let bin = |index: i32| {
        let low = range.start + f64::from(index) * width;
        let count = values.iter().filter(|value| (low..low + width).contains(value)).count();
        (low + 0.5 * width, count as f64 / (values.len() as f64 * width))
    };
    (0..40).map(bin).collect()
}

pub fn normal_density(x: f64, mean: f64, sd: f64) -> f64 {
    (-0.5 * ((x - mean) / sd).powi(2)).exp() / (sd * std::f64::consts::TAU.sqrt())
}

pub fn save(file: &Path, panels: &[Panel]) -> Result<()> {
    let root = SVGBackend::new(file, (520 * panels.len() as u32, 400)).into_drawing_area();
    root.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(root.split_evenly((1, panels.len()))) {
        let [x, y] = panel.ranges();
        let mut chart = ChartBuilder::on(&area)
            .caption(&panel.title, ("sans-serif", 20))
            .margin(12)
            .margin_right(24)
            .x_label_area_size(40)
            .y_label_area_size(75)
            .build_cartesian_2d(x, y)?;
        let label = |&value: &f64| {
            let value = if panel.is_logarithmic { 10f64.powf(value) } else { value };
            format!("{value:.1e}").parse::<f64>().unwrap_or(value).to_string()
        };
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().label_style(("sans-serif", 15)).x_labels(6).y_labels(6);
        mesh.x_desc(panel.axes[0]).y_desc(panel.axes[1]).x_label_formatter(&label).y_label_formatter(&label).draw()?;
        for (index, (name, points)) in panel.curves.iter().chain(&panel.clouds).enumerate() {
            let colour = COLOURS[index % COLOURS.len()];
            let drawn = match index < panel.curves.len() {
                true => chart.draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?,
                false => {
                    chart.draw_series(points.iter().map(|&point| Circle::new(point, 2, colour.mix(0.5).filled())))?
                }
            };
            drawn.label(name).legend(move |(x, y)| Rectangle::new([(x, y - 2), (x + 16, y + 2)], colour.filled()));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperRight)
            .label_font(("sans-serif", 15))
            .draw()?;
    }
    Ok(root.present()?)
}
