"""Kubeflow's XGBoostJob."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Resource


class XgboostJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "XGBoostJob", "xgboostjobs")
    slug = "xgboostjob"
    template_patterns = (("spec", "xgbReplicaSpecs", EACH_VALUE, "template"),)


ADAPTER = XgboostJob()
