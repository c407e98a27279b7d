"""Detectors: scikit-learn-style estimators whose `decision_function` is higher for anomalies."""
