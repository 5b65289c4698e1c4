"""HPS v2.1, for text-to-image. Its environment needs `pip install hpsv2`.

arena run OUTPUTS --judge python:hps_v2.py:score --python ENVIRONMENT/bin/python
"""

import hpsv2


def score(prompt, image):
    return hpsv2.score(image, prompt, hps_version="v2.1")[0]
