"""Reading MATLAB's shallow networks without MATLAB.

`mat_file` and `m_file` each make a `Blueprint`, and `convert` turns that into a model.
"""
