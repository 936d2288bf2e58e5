"""COCO-Stuff's 182 classes, and which of our five each belongs to."""

from ommatidia.perception.spec import THINGS

# In the order of their ids, 1 to 91.
_THINGS = """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant
    street_sign stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra
    giraffe hat backpack umbrella shoe eye_glasses handbag tie suitcase frisbee skis snowboard
    sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle plate
    wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza
    donut cake chair couch potted_plant bed mirror dining_table window desk toilet door tv laptop
    mouse remote keyboard cell_phone microwave oven toaster sink refrigerator blender book clock
    vase scissors teddy_bear hair_drier toothbrush hair_brush"""

# Their ids, 92 to 182, follow the alphabet.
_STUFF = {
    "background": """banner blanket branch bush cabinet cardboard cloth clothes counter cupboard
        curtain desk-stuff flower fog food-other fruit furniture-other hill leaves light mat metal
        mirror-stuff moss mountain napkin paper pillow plant-other plastic river rock salad sea
        shelf solid-other stone straw table textile-other towel tree vegetable water-other
        waterdrops wood""",
    "ground": """carpet dirt floor-marble floor-other floor-stone floor-tile floor-wood grass gravel
        ground-other mud pavement platform playingfield railroad road rug sand snow""",
    "sky": "clouds sky-other",
    "structure": """bridge building-other cage ceiling-other ceiling-tile door-stuff fence house net
        railing roof skyscraper stairs structural-other tent wall-brick wall-concrete wall-other
        wall-panel wall-stone wall-tile wall-wood window-blind window-other""",
}

CLASS_OF = dict(
    [(name.replace("_", " "), THINGS) for name in _THINGS.split()]
    + sorted((name, ours) for ours, names in _STUFF.items() for name in names.split())
)
"""Our class for each COCO-Stuff name, in the order of the ids."""

ID_OF = {name: number for number, name in enumerate(["unlabeled", *CLASS_OF])}
