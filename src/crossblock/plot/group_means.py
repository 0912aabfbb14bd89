"""Group means, with their confidence regions, on a map of samples."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from crossblock.plot import style
from crossblock.plot.coloring import Coloring, draw_ellipse
from crossblock.plot.points import create_points, draw_points
from crossblock.validation.latent.means import GroupMeans

MEAN_STYLE: style.ArtistOptions = {"s": 70, "edgecolors": style.BLACK, "linewidths": 1, "zorder": 4}


def draw_group_means(
    ax: Axes, means: GroupMeans, components: list[int], coloring: Coloring
) -> None:
    """Draw ellipses on two `components`, or intervals in the groups' rows along a single one."""
    for group, (label, mean) in enumerate(means.means[components].iterrows()):
        code, region = list(coloring.groups).index(label), means.compute_region(group, components)
        options, centre = style.get_group_style(code), np.append(mean, -code)[:2]
        if region is not None and len(components) == 2:
            draw_ellipse(ax, centre, region, options["color"], opacity=0.25)
        elif region is not None:
            (x, y), half_width = centre, np.sqrt(region[0, 0])
            ax.errorbar(x, y, xerr=half_width, color=style.BLACK, capsize=4, zorder=3)
        points = create_points(centre[:1], centre[1:], pd.Index([f"Mean of {label}"]))
        draw_points(ax, points, options | MEAN_STYLE)
