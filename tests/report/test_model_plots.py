from types import SimpleNamespace

from radarshot.report.model_plots import plot_losses


def test_long_titles_do_not_overlap():
    names = [f"maml:backbone=attention,steps={steps},step_weights=[0,1]" for steps in (100, 200)]
    figure = plot_losses({name: [SimpleNamespace(losses=[2, 1])] for name in names})
    figure.draw_without_rendering()
    left, right = (axes.title for axes in figure.axes)
    assert not left.get_window_extent().overlaps(right.get_window_extent())
    assert left.get_text().replace("\n", "") == names[0]
