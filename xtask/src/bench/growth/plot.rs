//! Line plots as SVG, with no background and in colours that show on white and on black.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

const FOLDER: &str = "docs/plots";
const SIZE: (u32, u32) = (480, 300);
const INK: RGBColor = RGBColor(0x76, 0x7e, 0x88);
/// Blue and orange, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 2] = [RGBColor(0x2f, 0x81, 0xf7), RGBColor(0xd9, 0x73, 0x0d)];

/// One line, with its name in the legend.
pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// Writes `NAME.svg` among the docs. Both axes begin at zero, so that linear growth looks linear.
pub fn write(name: &str, axes: [&str; 2], series: &[Series]) -> Result<()> {
    let path = Path::new(FOLDER).join(format!("{name}.svg"));
    fs::create_dir_all(FOLDER)?;
    fs::write(&path, draw(axes, series)?).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}

fn draw([x_name, y_name]: [&str; 2], series: &[Series]) -> Result<String> {
    let points = series.iter().flat_map(|series| &series.points);
    let (right, top) = points.fold((0.0, 0.0), |(right, top), &(x, y)| (x.max(right), y.max(top)));
    let (mut svg, font) = (String::new(), ("sans-serif", 15).into_font().color(&INK));
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        // The room above the highest point is for the legend.
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..right * 1.04, 0.0..top * 1.35)?;
        let label = |value: &f64| format!("{}", *value as f32);
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.25))
            .axis_style(INK)
            .label_style(font.clone())
            .x_labels(7)
            .y_labels(7)
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .x_desc(x_name)
            .y_desc(y_name)
            .draw()?;
        for (Series { name, points }, colour) in series.iter().zip(COLOURS.into_iter().cycle()) {
            let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(3);
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
            chart.draw_series(line)?.label(name).legend(key);
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(font).draw()?;
        area.present()?;
    }
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plot_has_its_names_and_a_mark_for_each_point() {
        let series = [
            Series { name: "quick".into(), points: vec![(128.0, 20.0), (1024.0, 24.0), (8175.0, 55.0)] },
            Series { name: "slow".into(), points: vec![(128.0, 95.0), (3072.0, 210.0), (8175.0, 420.0)] },
        ];
        let svg = draw(["Tokens", "Time"], &series).unwrap();
        assert!(["quick", "slow", "Tokens", "Time"].iter().all(|name| svg.contains(name)));
        assert_eq!(svg.matches("<circle").count(), 6);
    }
}
