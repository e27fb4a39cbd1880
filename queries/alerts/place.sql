-- Where do these hosts stand?
INSERT INTO named_places BY NAME FROM placed;
