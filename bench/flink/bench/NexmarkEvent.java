package bench;

import org.apache.flink.api.common.functions.MapFunction;

/** A person, an auction or a bid. Two of the three are null. */
public final class NexmarkEvent {
    public static final class Person {
        public long id;
        public String name;
        public String emailAddress;
        public String creditCard;
        public String city;
        public String state;
        public long dateTime;
        public String extra;
    }

    public static final class Auction {
        public long id;
        public String itemName;
        public String description;
        public long initialBid;
        public long reserve;
        public long dateTime;
        public long expires;
        public long seller;
        public long category;
        public String extra;
    }

    public static final class Bid {
        public long auction;
        public long bidder;
        public long price;
        public String channel;
        public String url;
        public long dateTime;
        public String extra;
    }

    public Person person;
    public Auction auction;
    public Bid bid;

    long timestamp() {
        return bid != null ? bid.dateTime : auction != null ? auction.dateTime : person.dateTime;
    }

    static final class Parser implements MapFunction<String, NexmarkEvent> {
        private String line;
        private int start;

        @Override
        public NexmarkEvent map(String line) {
            this.line = line;
            start = 2;
            var event = new NexmarkEvent();
            switch (line.charAt(0)) {
                case 'P' -> event.person = person();
                case 'A' -> event.auction = auction();
                case 'B' -> event.bid = bid();
                default -> throw new IllegalArgumentException("no kind of event: " + line);
            }
            return event;
        }

        private Person person() {
            var person = new Person();
            person.id = number();
            person.name = text();
            person.emailAddress = text();
            person.creditCard = text();
            person.city = text();
            person.state = text();
            person.dateTime = number();
            person.extra = line.substring(start);
            return person;
        }

        private Auction auction() {
            var auction = new Auction();
            auction.id = number();
            auction.itemName = text();
            auction.description = text();
            auction.initialBid = number();
            auction.reserve = number();
            auction.dateTime = number();
            auction.expires = number();
            auction.seller = number();
            auction.category = number();
            auction.extra = line.substring(start);
            return auction;
        }

        private Bid bid() {
            var bid = new Bid();
            bid.auction = number();
            bid.bidder = number();
            bid.price = number();
            bid.channel = text();
            bid.url = text();
            bid.dateTime = number();
            bid.extra = line.substring(start);
            return bid;
        }

        private String text() {
            return line.substring(start, endField());
        }

        private long number() {
            return Long.parseLong(line, start, endField(), 10);
        }

        /** Where the field ends. The next one starts after that. */
        private int endField() {
            int end = line.indexOf('|', start);
            start = end + 1;
            return end;
        }
    }
}
