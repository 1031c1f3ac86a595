"""A report in a browser, seen as a reader sees it: by its pixels and its text."""

from types import SimpleNamespace

_FIND_COLOUR = """(canvas, [name, row]) => {
  const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1), 16);
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const [xs, ys] = [new Set(), new Set()];
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] < 200 || (row !== null && Math.floor(at / 4 / canvas.width) !== row)) continue;
    if ([16, 8, 0].some((shift, channel) => Math.abs(data[at + channel] - ((wanted >> shift) & 255)) > 6)) continue;
    xs.add((at / 4) % canvas.width);
    ys.add(Math.floor(at / 4 / canvas.width));
  }
  return { xs: [...xs].sort((a, b) => a - b), ys: [...ys] };
}"""


class Tab:
    def __init__(self, page, path):
        self.page, self.requests, self.errors = page, [], []
        page.on("request", lambda request: request.url == path.as_uri() or self.requests.append(request.url))
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        self.canvas = page.locator("canvas")

    def settle(self):
        self.canvas.wait_for()
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def painted(self, colour, row=None):
        """The canvas's columns and rows that hold one of the style sheet's colours."""
        self.settle()
        return SimpleNamespace(**self.canvas.evaluate(_FIND_COLOUR, [colour, row]))

    def point_at(self, x, y):
        self.canvas.hover(position={"x": x, "y": y})
        return self.details()

    def drag(self, start, end):
        self.point_at(*start)
        self.page.mouse.down()
        self.point_at(*end)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.canvas.press(key)
        return self.details()

    def details(self):
        return " ".join(self.page.locator("#details").inner_text().split())

    def shown(self):
        self.settle()
        return self.canvas.get_attribute("aria-label").removeprefix("Timeline of tasks on ")

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
