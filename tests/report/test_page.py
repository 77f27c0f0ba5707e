"""The HTML page, as headless Chromium lays it out."""

import html
import json
import re
import subprocess

import pytest

from clrepro.terminal import one_line
from tests.drivers import need_program
from tests.report.tickets import AMD, HOSTILE, bundled, hostile_report, long_spec, result, spec_of, written

# The pages allow no script of their own, so one that frames them does the looking.
INSPECTOR = """<body><script>
onload = () => {
  const rendered_pages = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const colour = (element, property) => frame.contentWindow.getComputedStyle(element)[property];
    rendered_pages[frame.name] = {
      title: page.querySelector("h1").innerText,
      tags: [...new Set(all("body *").map((element) => element.localName))],
      links: all("a").map((link) => link.href),
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
      sideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
      height: page.documentElement.scrollHeight,
      lanes: all(".lane-name").map((name) => name.textContent),
      arrows: all(".event").filter((arrow) => arrow.getTotalLength() > 0).length,
      failing: all("svg .failing")
        .map((box) => [box.querySelector("text").textContent, colour(box.firstElementChild, "fill")]),
      hidden: all("figure").some((figure) => figure.scrollWidth > figure.clientWidth),
      spilling: all(".command text")
        .filter((text) => text.getBBox().width > 190).map((text) => text.textContent),
      wrong: all("#wrong-values .wrong").filter((cell) => cell.offsetWidth > 4).map((cell) => cell.title),
    };
  }
  document.body.textContent = JSON.stringify(rendered_pages);
};
</script>"""
RED = "rgb(196, 34, 26)"


def pages():
    hang = {"symptom": "hang", "step": "drain", "call": "clFinish", "stack": ["amdocl64.dll+0x1f"]}
    mismatch = {"type": "int", "total": 1000, "differing": 5, "first": [], "map": [0] * 254 + [2, 3]}
    wrong = {"symptom": "wrong-result", "step": "#2", "call": "clEnqueueReadBuffer", "mismatch": mismatch}
    crash = {"symptom": "crash", "step": "#5000", "call": "clEnqueueNDRangeKernel"}
    stuck = {"symptom": "hang", "step": "stuck", "call": "clWaitForEvents"}
    queues = {f"q{number}": {} for number in range(4)}
    steps = [{"marker": name, "event": f"on_{name}"} for name in queues] + [{"id": "stuck", "wait": "on_q3"}]
    return {
        "wide": written(
            spec_of(queues=queues, steps=steps), result("reproduced", failure=stuck), format="html"
        ),
        "hang": written(
            bundled("amd-four-queue-hang"),
            result("reproduced", name="gfx902", platform=AMD, failure=hang),
            format="html",
        ),
        "wrong": written(bundled("mirror-local"), result("reproduced", failure=wrong), format="html"),
        "long": written(long_spec(10_000), result("reproduced", failure=crash), format="html"),
        "hostile": hostile_report("html"),
    }


@pytest.fixture(scope="module")
def rendered_pages(tmp_path_factory):
    chromium, folder, frames = need_program("chromium"), tmp_path_factory.mktemp("pages"), ""
    for name, page in pages().items():
        (folder / f"{name}.html").write_text(page, "utf-8")
        frames += f'<iframe name="{name}" src="{name}.html" width="1100" height="800"></iframe>'
    (folder / "looker.html").write_text(INSPECTOR + frames)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [
        chromium,
        *options,
        *offline,
        f"--user-data-dir={folder}/profile",
        (folder / "looker.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=300).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_pages_show_what_failed_and_keep_foreign_text_as_text(rendered_pages):
    """One test, so that xdist starts the browser once."""
    for page in rendered_pages.values():
        assert (page["fetched"], page["sideways"], page["hidden"], page["spilling"]) == (0, False, False, [])
        assert not {"script", "img", "b", "iframe"} & set(page["tags"])

    assert rendered_pages["hang"]["lanes"] == ["q0", "q1", "q2", "q3"]
    assert rendered_pages["hang"]["failing"] == [["clFinish", RED]]

    assert rendered_pages["wide"]["lanes"] == ["q0", "q1", "q2", "q3", "host"]

    assert rendered_pages["wrong"]["failing"] == [["clEnqueueReadBuffer", RED]]
    assert rendered_pages["wrong"]["wrong"] == ["993 to 996: 2 wrong", "997 to 999: 3 wrong"]

    assert rendered_pages["long"]["failing"] == [["clEnqueueNDRangeKernel", RED]]
    assert rendered_pages["long"]["arrows"] > 15
    assert rendered_pages["long"]["height"] < 5000

    assert rendered_pages["hostile"]["title"] == one_line(HOSTILE)
    assert rendered_pages["hostile"]["links"] == []
