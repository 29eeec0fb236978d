//! The medians as bars, in SVG.

use crate::VERBLINE;

const ROW: usize = 18;
const BARS_START: f64 = 360.0;
const BARS_WIDTH: f64 = 300.0;

#[derive(Clone, Copy)]
pub enum Better {
    Lower,
    Higher,
}

pub fn short(value: f64) -> String {
    if value < 100.0 { format!("{value:.1}") } else { format!("{value:.0}") }
}

pub struct Chart {
    shapes: String,
    /// The baseline of the next row.
    top: usize,
}

impl Chart {
    pub fn new() -> Self {
        Self { shapes: String::new(), top: ROW }
    }

    /// Adds a group of bars, each with its contender's name.
    pub fn add(&mut self, title: &str, better: Better, bars: &[(&str, f64)]) {
        let Some(longest) = bars.iter().map(|&(_, value)| value).reduce(f64::max) else { return };
        let hint = match better {
            Better::Lower => "less",
            Better::Higher => "more",
        };
        let top = self.top;
        let below = top + ROW;
        self.shapes += &format!("<text x='8' y='{top}' font-weight='bold'>{title}</text>");
        self.shapes += &format!("<text x='8' y='{below}' fill='#666'>{hint} is better</text>\n");
        for &(name, value) in bars {
            self.add_bar(name, value, (BARS_WIDTH * value / longest).max(1.0));
        }
        // The title and its hint take two rows.
        self.top = self.top.max(below + ROW) + ROW / 2;
    }

    fn add_bar(&mut self, name: &str, value: f64, width: f64) {
        let colour = if name.starts_with(VERBLINE) { "#1f6feb" } else { "#aab" };
        let top = self.top;
        let bar_top = top - 11;
        let name_end = BARS_START - 6.0;
        let value_start = BARS_START + width + 6.0;
        self.shapes += &format!(
            "<text x='{name_end}' y='{top}' text-anchor='end'>{name}</text>\
             <rect x='{BARS_START}' y='{bar_top}' width='{width:.0}' height='13' fill='{colour}'/>\
             <text x='{value_start:.0}' y='{top}'>{}</text>\n",
            short(value)
        );
        self.top += ROW;
    }

    pub fn finish(self) -> String {
        let Self { shapes, top } = self;
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='730' height='{top}' \
             font-family='sans-serif' font-size='12'>\n\
             <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n"
        )
    }
}
