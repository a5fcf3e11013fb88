"""The regression methods. Each is one entry of REGRESSION_METHODS."""

from klgui.core.method_info import MethodInfo
from klgui.runtime.messages import tr

REGRESSION_METHODS = {
    "pls": MethodInfo(
        tr("PLS"),
        tr("Partial least squares: linear, on the axes that covary most with the target."),
        report_template=tr("The target was predicted by partial least squares (PLS; components: {count})."),
    ),
    "pcr": MethodInfo(
        tr("PCR"),
        tr("Principal component regression: linear, on the K-L axes of largest variance."),
        report_template=tr(
            "The target was predicted by principal component regression (Karhunen-Loève axes: {count})."
        ),
    ),
    "kernel": MethodInfo(
        tr("Kernel ridge"),
        tr("Non-linear: ridge regression with a Gaussian kernel on the K-L axes."),
        report_template=tr(
            "The target was predicted by kernel ridge regression (Karhunen-Loève axes: {count}), with a Gaussian "
            "kernel of {r.kernel_width:g} times the root mean square distance and a penalty of {r.penalty:g}."
        ),
    ),
}
